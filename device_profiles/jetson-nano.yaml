name: jetson-nano
processor: gpu
software: torch-1
peak_gflop_per_s: 231.0
memory_gb_per_s: 25.6
operator_overhead: 0.00009 s
memory: 4294.967296 MB
runtime_memory: 2747.26912 MB
workspace_factor: 3.0
copies_relu6_inputs: false
idle_power: 1.9 W
host_power: 3.2 W
load_power: 7.5 W
overhead: 0.3 s
sources:
  seconds_per: one fit of all boards; timed by dl-notes, enea-fl, jetson-inference, nvflare
  software: its last JetPack, 4.6, has Python 3.6
  peak_gflop_per_s: measured, github.com/krrishnarraj/clpeak
  memory_gb_per_s: NVIDIA's specifications
  operator_overhead: assumed; clpeak measures 33 us for a bare kernel launch
  memory: NVIDIA's specifications
  idle_power: github.com/gigwegbe/nvflare-on-jetson
  host_power: set to meet github.com/gigwegbe/nvflare-on-jetson and github.com/AndAgio/EneA-FL
  load_power: assumed to be three quarters of the rated 10 W, as was measured on the TX2
  runtime_memory: assumed to be the TX2's
  workspace_factor: assumed to be the TX2's
  copies_relu6_inputs: the allocator's peak for MobileNetV2 under PyTorch 1.6, github.com/ICIdsl/performance_modelling
  overhead: assumed to be that of a Flower client on four Pis, github.com/sco-edge/E2FL
spread:
  all: 0.33
  matrix products: 0.7
  convolutions: 0.27
  small feature maps: 0.87
  depthwise convolutions: 0.37
  elementwise work: 0.39
  operator overhead: 0.41
  recurrent layers: 0.9
  loading: 0.34
timed:
  sources: 4
  steps: 9
  shortest: 0.0127 s
  longest: 0.849 s
  kinds:
  - convolutions
  - elementwise work
  - loading by decode
  - loading by transforms
  - operator overhead
evidence: fitted
launches_overlap: true
seconds_per:  # [forward, backward]
  matmul_flops: [6.65e-12, 6.55e-12]
  matmul_bytes: [5.99e-11, 5.84e-11]
  conv_flops: [9.51e-12, 9.3e-12]
  pointwise_flops: [6.7e-12, 6.45e-12]
  winograd_flops: [2.72e-12, 2.74e-12]
  ramp_flops: [1.23e-14, 1.23e-14]
  conv_bytes: [1.76e-10, 1.93e-10]
  unfolded_bytes: [1.37e-11, 1.37e-11]
  winograd_bytes: [1.38e-11, 1.39e-11]
  conv_calls: [0.000473, 0.000564]
  filter_bytes: [1.1e-12, 1.1e-12]
  grouped_flops: [2.08e-10, 2.13e-10]
  grouped_bytes: [3.52e-10, 3.75e-10]
  conv_loops: [2.88e-09, 2.88e-09]
  group_calls: [2.86e-09, 2.86e-09]
  batch_norm_bytes: [5.79e-11, 5.55e-11]
  pooling_bytes: [1.88e-10, 2e-10]
  other_bytes: [1.07e-10, 7.61e-11]
  input_bytes: [1.04e-10, 1.03e-10]
  operators: [0.000132, 0.000155]
  recurrent_operators: [7.05e-06, 7.05e-06]
loading_seconds_per:  # [sample, byte]
  memory: [3.55e-05, 1.19e-10]
  transforms: [0.000862, 1.51e-08]
  decode: [0.000604, 3.74e-08]
other_software:
  spread:
    all: 0.36
    matrix products: 0.7
    convolutions: 0.3
    small feature maps: 0.87
    depthwise convolutions: 0.4
    elementwise work: 0.41
    operator overhead: 0.45
    recurrent layers: 0.9
    loading: 0.35
  seconds_per:  # [forward, backward]
    matmul_flops: [6.76e-12, 6.66e-12]
    matmul_bytes: [6.28e-11, 6.12e-11]
    conv_flops: [9.71e-12, 9.51e-12]
    pointwise_flops: [6.82e-12, 6.56e-12]
    winograd_flops: [2.79e-12, 2.81e-12]
    ramp_flops: [1.27e-14, 1.27e-14]
    conv_bytes: [1.82e-10, 2e-10]
    unfolded_bytes: [1.42e-11, 1.42e-11]
    winograd_bytes: [1.44e-11, 1.44e-11]
    conv_calls: [0.000487, 0.000578]
    filter_bytes: [1.13e-12, 1.13e-12]
    grouped_flops: [2.08e-10, 2.13e-10]
    grouped_bytes: [3.52e-10, 3.74e-10]
    conv_loops: [2.89e-09, 2.89e-09]
    group_calls: [2.87e-09, 2.87e-09]
    batch_norm_bytes: [6.09e-11, 5.84e-11]
    pooling_bytes: [1.95e-10, 2.08e-10]
    other_bytes: [1.12e-10, 8e-11]
    input_bytes: [1.08e-10, 1.08e-10]
    operators: [0.000136, 0.00016]
    recurrent_operators: [7.24e-06, 7.24e-06]
  loading_seconds_per:  # [sample, byte]
    memory: [3.66e-05, 1.23e-10]
    transforms: [0.00089, 1.56e-08]
    decode: [0.000625, 3.87e-08]

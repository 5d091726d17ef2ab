name: jetson-tx2
processor: gpu
software: torch-1
peak_gflop_per_s: 666.0
memory_gb_per_s: 58.4
operator_overhead: 0.00006 s
memory: 8589.934592 MB
runtime_memory: 2747.26912 MB
workspace_factor: 3.0
copies_relu6_inputs: false
idle_power: 2 W
host_power: 3.3 W
load_power: 11.5 W
overhead: 0.3 s
sources:
  seconds_per: one fit of all boards; timed by bofl, fedadapter, perf4sight, w251
  software: its last JetPack, 4.6, has Python 3.6
  peak_gflop_per_s: 2 x cores x clock, from NVIDIA's specifications
  memory_gb_per_s: NVIDIA's specifications
  operator_overhead: assumed
  memory: NVIDIA's specifications
  idle_power: assumed; no published figure was found
  host_power: assumed to be 1.3 W above idle, as on the Nano
  load_power: set to meet github.com/hongpeng-guo/BoFL
  runtime_memory: set to meet the batches that ran and failed in github.com/ICIdsl/performance_modelling
  workspace_factor: set to meet the batches that ran and failed in github.com/ICIdsl/performance_modelling
  copies_relu6_inputs: the allocator's peak for MobileNetV2 under PyTorch 1.6, github.com/ICIdsl/performance_modelling
  overhead: assumed to be that of a Flower client on four Pis, github.com/sco-edge/E2FL
spread:
  all: 0.31
  matrix products: 0.66
  convolutions: 0.22
  small feature maps: 0.86
  depthwise convolutions: 0.16
  elementwise work: 0.26
  operator overhead: 0.3
  recurrent layers: 0.9
  loading: 0.5
timed:
  sources: 4
  steps: 63
  shortest: 0.0874 s
  longest: 4.06 s
  kinds:
  - convolutions
  - depthwise convolutions
  - elementwise work
  - matrix products
  - operator overhead
evidence: fitted
launches_overlap: true
seconds_per:  # [forward, backward]
  matmul_flops: [2.17e-12, 2.14e-12]
  matmul_bytes: [3.08e-11, 2.99e-11]
  conv_flops: [3.13e-12, 3.06e-12]
  pointwise_flops: [2.21e-12, 2.13e-12]
  winograd_flops: [8.91e-13, 8.94e-13]
  ramp_flops: [3.93e-15, 3.93e-15]
  conv_bytes: [1.03e-10, 1.16e-10]
  unfolded_bytes: [7.67e-12, 7.65e-12]
  winograd_bytes: [7.73e-12, 7.73e-12]
  conv_calls: [0.000409, 0.000504]
  filter_bytes: [5.94e-13, 5.93e-13]
  grouped_flops: [6.86e-11, 7.05e-11]
  grouped_bytes: [2.11e-10, 2.27e-10]
  conv_loops: [3.42e-09, 3.42e-09]
  group_calls: [3.39e-09, 3.39e-09]
  batch_norm_bytes: [3.02e-11, 2.88e-11]
  pooling_bytes: [1.1e-10, 1.18e-10]
  other_bytes: [6.27e-11, 4.13e-11]
  input_bytes: [5.71e-11, 5.7e-11]
  operators: [8.81e-05, 0.000105]
  recurrent_operators: [5.3e-06, 5.3e-06]
loading_seconds_per:  # [sample, byte]
  memory: [2.68e-05, 8.99e-11]
  transforms: [0.000646, 1.14e-08]
  decode: [0.00046, 2.87e-08]
other_software:
  spread:
    all: 0.34
    matrix products: 0.67
    convolutions: 0.25
    small feature maps: 0.86
    depthwise convolutions: 0.22
    elementwise work: 0.29
    operator overhead: 0.34
    recurrent layers: 0.89
    loading: 0.5
  seconds_per:  # [forward, backward]
    matmul_flops: [2.21e-12, 2.17e-12]
    matmul_bytes: [3.23e-11, 3.14e-11]
    conv_flops: [3.2e-12, 3.12e-12]
    pointwise_flops: [2.24e-12, 2.16e-12]
    winograd_flops: [9.12e-13, 9.15e-13]
    ramp_flops: [4.08e-15, 4.08e-15]
    conv_bytes: [1.07e-10, 1.2e-10]
    unfolded_bytes: [7.97e-12, 7.95e-12]
    winograd_bytes: [8.03e-12, 8.03e-12]
    conv_calls: [0.000421, 0.000517]
    filter_bytes: [6.1e-13, 6.1e-13]
    grouped_flops: [6.88e-11, 7.06e-11]
    grouped_bytes: [2.1e-10, 2.26e-10]
    conv_loops: [3.43e-09, 3.44e-09]
    group_calls: [3.41e-09, 3.41e-09]
    batch_norm_bytes: [3.18e-11, 3.03e-11]
    pooling_bytes: [1.14e-10, 1.23e-10]
    other_bytes: [6.54e-11, 4.34e-11]
    input_bytes: [5.96e-11, 5.95e-11]
    operators: [9.09e-05, 0.000108]
    recurrent_operators: [5.45e-06, 5.45e-06]
  loading_seconds_per:  # [sample, byte]
    memory: [2.76e-05, 9.28e-11]
    transforms: [0.000667, 1.18e-08]
    decode: [0.000476, 2.97e-08]

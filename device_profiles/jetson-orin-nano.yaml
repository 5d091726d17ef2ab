name: jetson-orin-nano
processor: gpu
software: torch-2
peak_gflop_per_s: 1280.0
memory_gb_per_s: 68.0
operator_overhead: 0.000045 s
memory: 8589.934592 MB
runtime_memory: 2747.26912 MB
workspace_factor: 3.0
idle_power: 4 W
host_power: 5.3 W
load_power: 11 W
overhead: 0.3 s
sources:
  seconds_per: one fit of all boards; no timing of this one is published
  software: NVIDIA's builds for its last JetPack
  peak_gflop_per_s: 2 x cores x clock, from NVIDIA's specifications
  memory_gb_per_s: NVIDIA's specifications
  operator_overhead: assumed
  memory: NVIDIA's specifications
  idle_power: assumed; no published figure was found
  host_power: assumed to be 1.3 W above idle, as on the Nano
  load_power: assumed to be three quarters of the rated 15 W, as was measured on the TX2
  runtime_memory: assumed to be the TX2's
  workspace_factor: assumed to be the TX2's
  overhead: assumed to be that of a Flower client on four Pis, github.com/sco-edge/E2FL
spread:
  all: 0.4
  matrix products: 0.67
  convolutions: 0.32
  small feature maps: 0.87
  depthwise convolutions: 0.38
  elementwise work: 0.43
  operator overhead: 0.48
  recurrent layers: 0.9
  loading: 0.48
evidence: data sheet only
launches_overlap: true
seconds_per:  # [forward, backward]
  matmul_flops: [1.21e-12, 1.19e-12]
  matmul_bytes: [2.34e-11, 2.29e-11]
  conv_flops: [1.71e-12, 1.67e-12]
  pointwise_flops: [1.21e-12, 1.17e-12]
  winograd_flops: [4.86e-13, 4.89e-13]
  ramp_flops: [2.19e-15, 2.19e-15]
  conv_bytes: [6.63e-11, 7.26e-11]
  unfolded_bytes: [5.21e-12, 5.2e-12]
  winograd_bytes: [5.26e-12, 5.26e-12]
  conv_calls: [0.000233, 0.000277]
  filter_bytes: [4.18e-13, 4.17e-13]
  grouped_flops: [3.62e-11, 3.7e-11]
  grouped_bytes: [1.3e-10, 1.38e-10]
  conv_loops: [2.77e-09, 2.77e-09]
  group_calls: [2.75e-09, 2.75e-09]
  batch_norm_bytes: [2.25e-11, 2.16e-11]
  pooling_bytes: [7.22e-11, 7.69e-11]
  other_bytes: [4.19e-11, 2.97e-11]
  input_bytes: [4e-11, 3.99e-11]
  operators: [6.22e-05, 7.3e-05]
  recurrent_operators: [3.47e-06, 3.47e-06]
loading_seconds_per:  # [sample, byte]
  memory: [1.76e-05, 5.9e-11]
  transforms: [0.000424, 7.5e-09]
  decode: [0.000302, 1.89e-08]
other_software:
  spread:
    all: 0.38
    matrix products: 0.67
    convolutions: 0.29
    small feature maps: 0.87
    depthwise convolutions: 0.35
    elementwise work: 0.41
    operator overhead: 0.45
    recurrent layers: 0.9
    loading: 0.48
  seconds_per:  # [forward, backward]
    matmul_flops: [1.19e-12, 1.17e-12]
    matmul_bytes: [2.23e-11, 2.18e-11]
    conv_flops: [1.67e-12, 1.64e-12]
    pointwise_flops: [1.19e-12, 1.15e-12]
    winograd_flops: [4.75e-13, 4.77e-13]
    ramp_flops: [2.11e-15, 2.11e-15]
    conv_bytes: [6.39e-11, 7e-11]
    unfolded_bytes: [5.01e-12, 5e-12]
    winograd_bytes: [5.06e-12, 5.06e-12]
    conv_calls: [0.000226, 0.00027]
    filter_bytes: [4.06e-13, 4.06e-13]
    grouped_flops: [3.61e-11, 3.69e-11]
    grouped_bytes: [1.3e-10, 1.38e-10]
    conv_loops: [2.76e-09, 2.76e-09]
    group_calls: [2.74e-09, 2.74e-09]
    batch_norm_bytes: [2.14e-11, 2.05e-11]
    pooling_bytes: [6.95e-11, 7.42e-11]
    other_bytes: [4.01e-11, 2.83e-11]
    input_bytes: [3.83e-11, 3.83e-11]
    operators: [6.02e-05, 7.1e-05]
    recurrent_operators: [3.37e-06, 3.37e-06]
  loading_seconds_per:  # [sample, byte]
    memory: [1.7e-05, 5.71e-11]
    transforms: [0.000411, 7.25e-09]
    decode: [0.000293, 1.82e-08]

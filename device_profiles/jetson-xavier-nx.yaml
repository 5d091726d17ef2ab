name: jetson-xavier-nx
processor: gpu
software: torch-2
peak_gflop_per_s: 845.0
memory_gb_per_s: 59.7
operator_overhead: 0.000045 s
memory: 8589.934592 MB
runtime_memory: 2747.26912 MB
workspace_factor: 3.0
idle_power: 3 W
host_power: 4.3 W
load_power: 11 W
overhead: 0.3 s
sources:
  seconds_per: one fit of all boards; timed by w251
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
  all: 0.36
  matrix products: 0.69
  convolutions: 0.27
  small feature maps: 0.86
  depthwise convolutions: 0.37
  elementwise work: 0.39
  operator overhead: 0.49
  recurrent layers: 0.9
  loading: 0.5
evidence: scaled from a sibling
launches_overlap: true
seconds_per:  # [forward, backward]
  matmul_flops: [1.82e-12, 1.79e-12]
  matmul_bytes: [2.54e-11, 2.48e-11]
  conv_flops: [2.56e-12, 2.51e-12]
  pointwise_flops: [1.81e-12, 1.74e-12]
  winograd_flops: [7.33e-13, 7.38e-13]
  ramp_flops: [3.25e-15, 3.25e-15]
  conv_bytes: [7.06e-11, 7.71e-11]
  unfolded_bytes: [5.63e-12, 5.62e-12]
  winograd_bytes: [5.7e-12, 5.71e-12]
  conv_calls: [0.000227, 0.00027]
  filter_bytes: [4.54e-13, 4.53e-13]
  grouped_flops: [5.39e-11, 5.51e-11]
  grouped_bytes: [1.41e-10, 1.5e-10]
  conv_loops: [2.71e-09, 2.72e-09]
  group_calls: [2.7e-09, 2.69e-09]
  batch_norm_bytes: [2.41e-11, 2.31e-11]
  pooling_bytes: [7.82e-11, 8.34e-11]
  other_bytes: [4.47e-11, 3.17e-11]
  input_bytes: [4.32e-11, 4.31e-11]
  operators: [6.1e-05, 7.16e-05]
  recurrent_operators: [3.4e-06, 3.4e-06]
loading_seconds_per:  # [sample, byte]
  memory: [1.72e-05, 5.78e-11]
  transforms: [0.000416, 7.35e-09]
  decode: [0.000296, 1.85e-08]
other_software:
  spread:
    all: 0.34
    matrix products: 0.69
    convolutions: 0.24
    small feature maps: 0.87
    depthwise convolutions: 0.34
    elementwise work: 0.36
    operator overhead: 0.46
    recurrent layers: 0.91
    loading: 0.5
  timed:
    sources: 1
    steps: 3
    shortest: 0.193 s
    longest: 0.528 s
    kinds:
    - convolutions
    - elementwise work
  seconds_per:  # [forward, backward]
    matmul_flops: [1.79e-12, 1.76e-12]
    matmul_bytes: [2.43e-11, 2.37e-11]
    conv_flops: [2.51e-12, 2.46e-12]
    pointwise_flops: [1.78e-12, 1.71e-12]
    winograd_flops: [7.16e-13, 7.21e-13]
    ramp_flops: [3.13e-15, 3.13e-15]
    conv_bytes: [6.8e-11, 7.43e-11]
    unfolded_bytes: [5.42e-12, 5.41e-12]
    winograd_bytes: [5.48e-12, 5.49e-12]
    conv_calls: [0.00022, 0.000263]
    filter_bytes: [4.41e-13, 4.41e-13]
    grouped_flops: [5.38e-11, 5.5e-11]
    grouped_bytes: [1.41e-10, 1.5e-10]
    conv_loops: [2.7e-09, 2.7e-09]
    group_calls: [2.69e-09, 2.68e-09]
    batch_norm_bytes: [2.3e-11, 2.2e-11]
    pooling_bytes: [7.53e-11, 8.05e-11]
    other_bytes: [4.28e-11, 3.02e-11]
    input_bytes: [4.14e-11, 4.13e-11]
    operators: [5.91e-05, 6.96e-05]
    recurrent_operators: [3.3e-06, 3.3e-06]
  loading_seconds_per:  # [sample, byte]
    memory: [1.67e-05, 5.6e-11]
    transforms: [0.000402, 7.11e-09]
    decode: [0.000287, 1.79e-08]

name: jetson-agx-orin
processor: gpu
software: torch-2
peak_gflop_per_s: 5325.0
memory_gb_per_s: 204.8
operator_overhead: 0.00003 s
memory: 34359.738368 MB
runtime_memory: 2747.26912 MB
workspace_factor: 3.0
idle_power: 6.7 W
host_power: 8 W
load_power: 19 W
overhead: 0.3 s
sources:
  seconds_per: one fit of all boards; timed by enea-fl, jetson-energy-monitor, powertrain
  software: NVIDIA's builds for its last JetPack
  peak_gflop_per_s: 2 x cores x clock, from NVIDIA's specifications
  memory_gb_per_s: NVIDIA's specifications
  operator_overhead: assumed
  memory: NVIDIA's specifications; also sold with 64 GB
  idle_power: github.com/AmazingDD/Jetson-Energy-Monitor
  host_power: assumed to be 1.3 W above idle, as on the Nano
  load_power: set to meet github.com/AmazingDD/Jetson-Energy-Monitor, whose power mode is not known
  runtime_memory: assumed to be the TX2's
  workspace_factor: assumed to be the TX2's
  overhead: assumed to be that of a Flower client on four Pis, github.com/sco-edge/E2FL
spread:
  all: 0.35
  matrix products: 0.68
  convolutions: 0.28
  small feature maps: 0.87
  depthwise convolutions: 0.36
  elementwise work: 0.39
  operator overhead: 0.47
  recurrent layers: 0.9
  loading: 0.48
timed:
  sources: 1
  steps: 1
  shortest: 0.213 s
  longest: 0.213 s
  kinds:
  - convolutions
  - elementwise work
evidence: fitted
launches_overlap: true
seconds_per:  # [forward, backward]
  matmul_flops: [2.89e-13, 2.85e-13]
  matmul_bytes: [7.61e-12, 7.44e-12]
  conv_flops: [4.03e-13, 3.94e-13]
  pointwise_flops: [2.88e-13, 2.77e-13]
  winograd_flops: [1.15e-13, 1.15e-13]
  ramp_flops: [5.11e-16, 5.11e-16]
  conv_bytes: [2.09e-11, 2.29e-11]
  unfolded_bytes: [1.66e-12, 1.66e-12]
  winograd_bytes: [1.68e-12, 1.68e-12]
  conv_calls: [0.000155, 0.000185]
  filter_bytes: [1.36e-13, 1.35e-13]
  grouped_flops: [8.62e-12, 8.82e-12]
  grouped_bytes: [4.23e-11, 4.5e-11]
  conv_loops: [2.83e-09, 2.84e-09]
  group_calls: [2.81e-09, 2.81e-09]
  batch_norm_bytes: [7.25e-12, 6.96e-12]
  pooling_bytes: [2.33e-11, 2.48e-11]
  other_bytes: [1.35e-11, 9.56e-12]
  input_bytes: [1.29e-11, 1.29e-11]
  operators: [4.31e-05, 5.05e-05]
  recurrent_operators: [2.36e-06, 2.36e-06]
loading_seconds_per:  # [sample, byte]
  memory: [1.21e-05, 4.04e-11]
  transforms: [0.000295, 5.19e-09]
  decode: [0.000207, 1.29e-08]
other_software:
  spread:
    all: 0.33
    matrix products: 0.68
    convolutions: 0.25
    small feature maps: 0.87
    depthwise convolutions: 0.32
    elementwise work: 0.38
    operator overhead: 0.44
    recurrent layers: 0.9
    loading: 0.49
  timed:
    sources: 2
    steps: 3
    shortest: 0.00743 s
    longest: 0.0956 s
    kinds:
    - convolutions
    - depthwise convolutions
    - elementwise work
    - operator overhead
  seconds_per:  # [forward, backward]
    matmul_flops: [2.84e-13, 2.8e-13]
    matmul_bytes: [7.26e-12, 7.1e-12]
    conv_flops: [3.94e-13, 3.86e-13]
    pointwise_flops: [2.83e-13, 2.73e-13]
    winograd_flops: [1.12e-13, 1.13e-13]
    ramp_flops: [4.92e-16, 4.92e-16]
    conv_bytes: [2.02e-11, 2.21e-11]
    unfolded_bytes: [1.6e-12, 1.6e-12]
    winograd_bytes: [1.61e-12, 1.61e-12]
    conv_calls: [0.000151, 0.00018]
    filter_bytes: [1.32e-13, 1.32e-13]
    grouped_flops: [8.6e-12, 8.8e-12]
    grouped_bytes: [4.24e-11, 4.51e-11]
    conv_loops: [2.82e-09, 2.82e-09]
    group_calls: [2.8e-09, 2.8e-09]
    batch_norm_bytes: [6.9e-12, 6.61e-12]
    pooling_bytes: [2.24e-11, 2.4e-11]
    other_bytes: [1.29e-11, 9.1e-12]
    input_bytes: [1.24e-11, 1.24e-11]
    operators: [4.17e-05, 4.91e-05]
    recurrent_operators: [2.29e-06, 2.29e-06]
  loading_seconds_per:  # [sample, byte]
    memory: [1.17e-05, 3.92e-11]
    transforms: [0.000285, 5.02e-09]
    decode: [0.000201, 1.25e-08]

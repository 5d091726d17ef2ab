name: jetson-agx-xavier
processor: gpu
software: torch-2
peak_gflop_per_s: 1410.0
memory_gb_per_s: 136.5
operator_overhead: 0.000035 s
memory: 34359.738368 MB
runtime_memory: 2747.26912 MB
workspace_factor: 3.0
idle_power: 5.2 W
host_power: 5.3 W
load_power: 25 W
overhead: 0.3 s
sources:
  seconds_per: one fit of all boards; timed by bofl, enea-fl
  software: NVIDIA's builds for its last JetPack
  peak_gflop_per_s: 2 x cores x clock, from NVIDIA's specifications
  memory_gb_per_s: NVIDIA's specifications
  operator_overhead: assumed
  memory: NVIDIA's specifications; also sold with 16 and 64 GB
  idle_power: before training, github.com/AndAgio/EneA-FL
  host_power: training a tiny network, github.com/AndAgio/EneA-FL
  load_power: set to meet github.com/hongpeng-guo/BoFL, at the highest clocks
  runtime_memory: assumed to be the TX2's
  workspace_factor: assumed to be the TX2's
  overhead: assumed to be that of a Flower client on four Pis, github.com/sco-edge/E2FL
spread:
  all: 0.36
  matrix products: 0.7
  convolutions: 0.3
  small feature maps: 0.87
  depthwise convolutions: 0.39
  elementwise work: 0.36
  operator overhead: 0.34
  recurrent layers: 0.89
  loading: 0.49
evidence: fitted
launches_overlap: true
seconds_per:  # [forward, backward]
  matmul_flops: [1.08e-12, 1.07e-12]
  matmul_bytes: [1.12e-11, 1.1e-11]
  conv_flops: [1.5e-12, 1.47e-12]
  pointwise_flops: [1.07e-12, 1.04e-12]
  winograd_flops: [4.26e-13, 4.27e-13]
  ramp_flops: [1.88e-15, 1.88e-15]
  conv_bytes: [3.05e-11, 3.33e-11]
  unfolded_bytes: [2.43e-12, 2.43e-12]
  winograd_bytes: [2.45e-12, 2.45e-12]
  conv_calls: [0.00018, 0.000215]
  filter_bytes: [1.97e-13, 1.97e-13]
  grouped_flops: [3.14e-11, 3.21e-11]
  grouped_bytes: [6.13e-11, 6.51e-11]
  conv_loops: [2.75e-09, 2.75e-09]
  group_calls: [2.73e-09, 2.73e-09]
  batch_norm_bytes: [1.05e-11, 1.01e-11]
  pooling_bytes: [3.39e-11, 3.61e-11]
  other_bytes: [1.94e-11, 1.38e-11]
  input_bytes: [1.87e-11, 1.87e-11]
  operators: [4.74e-05, 5.67e-05]
  recurrent_operators: [2.68e-06, 2.68e-06]
loading_seconds_per:  # [sample, byte]
  memory: [1.36e-05, 4.56e-11]
  transforms: [0.000328, 5.79e-09]
  decode: [0.000234, 1.46e-08]
other_software:
  spread:
    all: 0.34
    matrix products: 0.7
    convolutions: 0.27
    small feature maps: 0.87
    depthwise convolutions: 0.36
    elementwise work: 0.34
    operator overhead: 0.29
    recurrent layers: 0.9
    loading: 0.49
  timed:
    sources: 2
    steps: 6
    shortest: 0.0105 s
    longest: 0.261 s
    kinds:
    - convolutions
    - elementwise work
    - matrix products
    - operator overhead
  seconds_per:  # [forward, backward]
    matmul_flops: [1.06e-12, 1.05e-12]
    matmul_bytes: [1.07e-11, 1.05e-11]
    conv_flops: [1.47e-12, 1.44e-12]
    pointwise_flops: [1.06e-12, 1.02e-12]
    winograd_flops: [4.16e-13, 4.18e-13]
    ramp_flops: [1.81e-15, 1.81e-15]
    conv_bytes: [2.93e-11, 3.21e-11]
    unfolded_bytes: [2.34e-12, 2.34e-12]
    winograd_bytes: [2.36e-12, 2.36e-12]
    conv_calls: [0.000175, 0.00021]
    filter_bytes: [1.92e-13, 1.92e-13]
    grouped_flops: [3.14e-11, 3.21e-11]
    grouped_bytes: [6.14e-11, 6.53e-11]
    conv_loops: [2.74e-09, 2.74e-09]
    group_calls: [2.72e-09, 2.72e-09]
    batch_norm_bytes: [9.97e-12, 9.55e-12]
    pooling_bytes: [3.27e-11, 3.49e-11]
    other_bytes: [1.86e-11, 1.31e-11]
    input_bytes: [1.8e-11, 1.79e-11]
    operators: [4.59e-05, 5.51e-05]
    recurrent_operators: [2.6e-06, 2.6e-06]
  loading_seconds_per:  # [sample, byte]
    memory: [1.32e-05, 4.42e-11]
    transforms: [0.000317, 5.6e-09]
    decode: [0.000226, 1.41e-08]

name: raspberry-pi-4
processor: cpu
software: torch-2
peak_gflop_per_s: 47.9
memory_gb_per_s: 5.1
operator_overhead: 0.00006 s
memory: 8589.934592 MB
runtime_memory: 400 MB
idle_power: 2 W
load_power: 4.35 W
overhead: 0.3 s
wifi_rate: 108 Mbit/s
sources:
  seconds_per: one fit of all boards; timed by cocofl, e2fl, enea-fl, fedadapter, fedctl, federated-embedded-vision, fedpdm, flbl2, hwcourse, tirana
  software: what pip installs on a 64-bit Raspberry Pi OS
  peak_gflop_per_s: measured, github.com/pigirons/cpufp
  memory_gb_per_s: twice the memcpy rate of 2.55 GB/s in github.com/ThomasKaiser/sbc-bench
  operator_overhead: assumed
  memory: the largest variant; it is sold with 1 to 8 GB
  idle_power: before training, github.com/AndAgio/EneA-FL
  load_power: the median of three models, github.com/AndAgio/EneA-FL
  wifi_rate: github.com/geerlingguy/sbc-reviews
  runtime_memory: assumed
  overhead: a Flower client on four Pis, github.com/sco-edge/E2FL
spread:
  all: 0.22
  matrix products: 0.68
  convolutions: 0.46
  small feature maps: 0.43
  depthwise convolutions: 0.45
  elementwise work: 0.43
  operator overhead: 0.35
  recurrent layers: 0.97
  loading: 0.5
timed:
  sources: 4
  steps: 7
  shortest: 0.0239 s
  longest: 16.7 s
  kinds:
  - convolutions
  - depthwise convolutions
  - elementwise work
  - operator overhead
  - small feature maps
evidence: fitted
seconds_per:  # [forward, backward]
  matmul_flops: [3.35e-11, 3.83e-11]
  matmul_bytes: [3.59e-10, 4.34e-10]
  conv_flops: [3.38e-11, 3.39e-11]
  pointwise_flops: [9.29e-11, 4.19e-11]
  winograd_flops: [2.02e-11, 2.49e-11]
  ramp_flops: [1.38e-11, 2.12e-11]
  conv_bytes: [3.13e-10, 2.75e-10]
  unfolded_bytes: [1.55e-10, 1.56e-10]
  winograd_bytes: [1.6e-10, 1.65e-10]
  conv_calls: [4.2e-05, 4.23e-05]
  filter_bytes: [1.37e-09, 3.18e-09]
  grouped_flops: [1.13e-09, 1.14e-09]
  grouped_bytes: [8.28e-10, 6.37e-10]
  conv_loops: [3.88e-07, 7.41e-07]
  group_calls: [4.1e-06, 5.33e-06]
  batch_norm_bytes: [1.95e-09, 6.82e-10]
  pooling_bytes: [4.89e-10, 4.99e-10]
  other_bytes: [3.71e-10, 2.93e-10]
  input_bytes: [5.6e-10, 5.57e-10]
  operators: [0.00019, 0.000173]
  recurrent_operators: [2.19e-05, 2.19e-05]
loading_seconds_per:  # [sample, byte]
  memory: [2.19e-05, 7.35e-11]
  transforms: [0.000583, 1.02e-08]
  decode: [0.000385, 2.47e-08]
other_software:
  spread:
    all: 0.2
    matrix products: 0.47
    convolutions: 0.32
    small feature maps: 0.43
    depthwise convolutions: 0.28
    elementwise work: 0.34
    operator overhead: 0.36
    recurrent layers: 0.97
    loading: 0.32
  timed:
    sources: 6
    steps: 86
    shortest: 0.00589 s
    longest: 110 s
    kinds:
    - convolutions
    - depthwise convolutions
    - elementwise work
    - loading by decode
    - matrix products
    - operator overhead
    - small feature maps
  seconds_per:  # [forward, backward]
    matmul_flops: [3.22e-11, 3.73e-11]
    matmul_bytes: [3.47e-10, 4.33e-10]
    conv_flops: [3.81e-11, 3.82e-11]
    pointwise_flops: [1.46e-10, 5.1e-11]
    winograd_flops: [2.38e-11, 3.09e-11]
    ramp_flops: [1.86e-10, 3.14e-10]
    conv_bytes: [4.16e-10, 3.58e-10]
    unfolded_bytes: [2.05e-10, 2.08e-10]
    winograd_bytes: [2.12e-10, 2.19e-10]
    conv_calls: [5.57e-05, 5.62e-05]
    filter_bytes: [6.37e-10, 1.57e-09]
    grouped_flops: [1.59e-09, 1.61e-09]
    grouped_bytes: [1.08e-09, 7.99e-10]
    conv_loops: [4.6e-06, 1.01e-05]
    group_calls: [4.52e-05, 6.2e-05]
    batch_norm_bytes: [3.29e-09, 9.78e-10]
    pooling_bytes: [6.3e-10, 6.47e-10]
    other_bytes: [4.89e-10, 3.71e-10]
    input_bytes: [7.28e-10, 7.24e-10]
    operators: [0.000277, 0.000243]
    recurrent_operators: [2.29e-05, 2.29e-05]
  loading_seconds_per:  # [sample, byte]
    memory: [1.91e-05, 6.44e-11]
    transforms: [0.000435, 8.06e-09]
    decode: [0.000331, 2.23e-08]

name: raspberry-pi-5
processor: cpu
software: torch-2
peak_gflop_per_s: 153.5
memory_gb_per_s: 10.54
operator_overhead: 0.000025 s
memory: 8589.934592 MB
runtime_memory: 400 MB
idle_power: 2.8 W
load_power: 8 W
overhead: 0.3 s
wifi_rate: 186 Mbit/s
sources:
  seconds_per: one fit of all boards; timed by e2fl, fedctl, federated-embedded-vision
  software: what pip installs on a 64-bit Raspberry Pi OS
  peak_gflop_per_s: measured, github.com/pigirons/cpufp
  memory_gb_per_s: twice the memcpy rate of 5.27 GB/s in github.com/ThomasKaiser/sbc-bench
  operator_overhead: assumed
  memory: the variant that was tested
  idle_power: github.com/geerlingguy/sbc-reviews
  load_power: assumed to be 83% of the 9.7 W under stress in github.com/geerlingguy/sbc-reviews, as on the other two Pis
  wifi_rate: github.com/geerlingguy/sbc-reviews
  runtime_memory: assumed
  overhead: a Flower client on four Pis, github.com/sco-edge/E2FL
spread:
  all: 0.23
  matrix products: 0.67
  convolutions: 0.47
  small feature maps: 0.54
  depthwise convolutions: 0.46
  elementwise work: 0.46
  operator overhead: 0.42
  recurrent layers: 0.97
  loading: 0.49
timed:
  sources: 1
  steps: 5
  shortest: 0.0289 s
  longest: 0.197 s
  kinds:
  - convolutions
  - elementwise work
  - loading by transforms
  - operator overhead
evidence: fitted
seconds_per:  # [forward, backward]
  matmul_flops: [1.17e-11, 1.34e-11]
  matmul_bytes: [2.06e-10, 2.45e-10]
  conv_flops: [1.18e-11, 1.18e-11]
  pointwise_flops: [3.01e-11, 1.49e-11]
  winograd_flops: [8.23e-12, 1e-11]
  ramp_flops: [5.79e-12, 8.56e-12]
  conv_bytes: [1.72e-10, 1.55e-10]
  unfolded_bytes: [8.56e-11, 8.69e-11]
  winograd_bytes: [8.99e-11, 9.21e-11]
  conv_calls: [2.33e-05, 2.35e-05]
  filter_bytes: [7.93e-10, 1.63e-09]
  grouped_flops: [3.96e-10, 4.05e-10]
  grouped_bytes: [4.08e-10, 3.28e-10]
  conv_loops: [1.95e-07, 5.02e-07]
  group_calls: [1.99e-06, 2.92e-06]
  batch_norm_bytes: [7.64e-10, 3.19e-10]
  pooling_bytes: [2.36e-10, 2.41e-10]
  other_bytes: [1.86e-10, 1.52e-10]
  input_bytes: [2.73e-10, 2.71e-10]
  operators: [0.000124, 0.000111]
  recurrent_operators: [1.14e-05, 1.14e-05]
loading_seconds_per:  # [sample, byte]
  memory: [1.04e-05, 3.49e-11]
  transforms: [0.000256, 4.62e-09]
  decode: [0.000169, 1.09e-08]
other_software:
  spread:
    all: 0.2
    matrix products: 0.47
    convolutions: 0.36
    small feature maps: 0.53
    depthwise convolutions: 0.29
    elementwise work: 0.4
    operator overhead: 0.37
    recurrent layers: 0.97
    loading: 0.34
  timed:
    sources: 2
    steps: 27
    shortest: 0.00822 s
    longest: 46.5 s
    kinds:
    - convolutions
    - depthwise convolutions
    - elementwise work
    - loading by decode
    - matrix products
    - operator overhead
  seconds_per:  # [forward, backward]
    matmul_flops: [1.12e-11, 1.3e-11]
    matmul_bytes: [1.99e-10, 2.44e-10]
    conv_flops: [1.35e-11, 1.36e-11]
    pointwise_flops: [4.74e-11, 1.85e-11]
    winograd_flops: [9.8e-12, 1.26e-11]
    ramp_flops: [7.81e-11, 1.26e-10]
    conv_bytes: [2.29e-10, 2.02e-10]
    unfolded_bytes: [1.14e-10, 1.16e-10]
    winograd_bytes: [1.19e-10, 1.22e-10]
    conv_calls: [3.09e-05, 3.12e-05]
    filter_bytes: [3.69e-10, 8.04e-10]
    grouped_flops: [5.57e-10, 5.71e-10]
    grouped_bytes: [5.33e-10, 4.12e-10]
    conv_loops: [2.32e-06, 6.83e-06]
    group_calls: [2.19e-05, 3.39e-05]
    batch_norm_bytes: [1.29e-09, 4.58e-10]
    pooling_bytes: [3.04e-10, 3.11e-10]
    other_bytes: [2.45e-10, 1.93e-10]
    input_bytes: [3.55e-10, 3.53e-10]
    operators: [0.000181, 0.000156]
    recurrent_operators: [1.19e-05, 1.19e-05]
  loading_seconds_per:  # [sample, byte]
    memory: [9.08e-06, 3.06e-11]
    transforms: [0.000191, 3.64e-09]
    decode: [0.000145, 9.83e-09]

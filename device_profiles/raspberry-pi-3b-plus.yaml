name: raspberry-pi-3b-plus
processor: cpu
software: torch-2
peak_gflop_per_s: 22.4
memory_gb_per_s: 2.26
operator_overhead: 0.000135 s
memory: 1073.741824 MB
runtime_memory: 400 MB
idle_power: 3.6 W
load_power: 4.4 W
overhead: 0.3 s
wifi_rate: 24.5 Mbit/s
sources:
  seconds_per: one fit of all boards; timed by e2fl, ece361e
  software: what pip installs on a 64-bit Raspberry Pi OS
  peak_gflop_per_s: assumed, 4 cores x 1.4 GHz x 4
  memory_gb_per_s: twice the memcpy rate of 1.13 GB/s in github.com/ThomasKaiser/sbc-bench
  operator_overhead: assumed, the Pi 4's times the ratio of memory rates
  memory: Raspberry Pi's specifications
  idle_power: between rounds, github.com/CashelF/edge-project
  load_power: while training, github.com/CashelF/edge-project
  wifi_rate: github.com/geerlingguy/sbc-reviews
  runtime_memory: assumed
  overhead: a Flower client on four Pis, github.com/sco-edge/E2FL
spread:
  all: 0.24
  matrix products: 0.73
  convolutions: 0.51
  small feature maps: 0.5
  depthwise convolutions: 0.46
  elementwise work: 0.54
  operator overhead: 0.43
  recurrent layers: 0.97
  loading: 0.5
evidence: fitted
seconds_per:  # [forward, backward]
  matmul_flops: [7.83e-11, 8.88e-11]
  matmul_bytes: [8.53e-10, 1.01e-09]
  conv_flops: [7.85e-11, 7.86e-11]
  pointwise_flops: [1.99e-10, 9.91e-11]
  winograd_flops: [5.3e-11, 6.41e-11]
  ramp_flops: [3.78e-11, 5.44e-11]
  conv_bytes: [7.31e-10, 6.55e-10]
  unfolded_bytes: [3.63e-10, 3.67e-10]
  winograd_bytes: [3.79e-10, 3.88e-10]
  conv_calls: [0.000138, 0.000138]
  filter_bytes: [2.97e-09, 5.87e-09]
  grouped_flops: [2.52e-09, 2.56e-09]
  grouped_bytes: [1.72e-09, 1.38e-09]
  conv_loops: [1.3e-06, 2.19e-06]
  group_calls: [1.33e-05, 1.62e-05]
  batch_norm_bytes: [3.49e-09, 1.44e-09]
  pooling_bytes: [1.05e-09, 1.07e-09]
  other_bytes: [8.09e-10, 6.66e-10]
  input_bytes: [1.2e-09, 1.19e-09]
  operators: [0.000696, 0.000601]
  recurrent_operators: [6.8e-05, 6.8e-05]
loading_seconds_per:  # [sample, byte]
  memory: [6.98e-05, 2.34e-10]
  transforms: [0.00192, 3.27e-08]
  decode: [0.00125, 7.72e-08]
other_software:
  spread:
    all: 0.22
    matrix products: 0.55
    convolutions: 0.39
    small feature maps: 0.45
    depthwise convolutions: 0.3
    elementwise work: 0.48
    operator overhead: 0.37
    recurrent layers: 0.97
    loading: 0.33
  timed:
    sources: 2
    steps: 13
    shortest: 0.0682 s
    longest: 13.8 s
    kinds:
    - convolutions
    - depthwise convolutions
    - loading by decode
    - operator overhead
    - small feature maps
  seconds_per:  # [forward, backward]
    matmul_flops: [7.48e-11, 8.62e-11]
    matmul_bytes: [8.25e-10, 1e-09]
    conv_flops: [8.96e-11, 9e-11]
    pointwise_flops: [3.12e-10, 1.23e-10]
    winograd_flops: [6.3e-11, 8.02e-11]
    ramp_flops: [5.09e-10, 8.05e-10]
    conv_bytes: [9.73e-10, 8.54e-10]
    unfolded_bytes: [4.82e-10, 4.89e-10]
    winograd_bytes: [5e-10, 5.14e-10]
    conv_calls: [0.000183, 0.000184]
    filter_bytes: [1.38e-09, 2.89e-09]
    grouped_flops: [3.55e-09, 3.61e-09]
    grouped_bytes: [2.24e-09, 1.73e-09]
    conv_loops: [1.54e-05, 2.98e-05]
    group_calls: [0.000146, 0.000188]
    batch_norm_bytes: [5.89e-09, 2.07e-09]
    pooling_bytes: [1.36e-09, 1.39e-09]
    other_bytes: [1.07e-09, 8.43e-10]
    input_bytes: [1.56e-09, 1.55e-09]
    operators: [0.00101, 0.000845]
    recurrent_operators: [7.12e-05, 7.12e-05]
  loading_seconds_per:  # [sample, byte]
    memory: [6.1e-05, 2.05e-10]
    transforms: [0.00143, 2.57e-08]
    decode: [0.00108, 6.96e-08]

name: jetson-nano
processor: gpu
peak_gflop_per_s: 231.0
memory_gb_per_s: 25.6
operator_overhead: 0.00009 s
memory: 4294.967296 MB
runtime_memory: 1000 MB
idle_power: 1.5 W
load_power: 10 W
sibling: jetson-tx2
sources:
  seconds_per: the TX2's costs, scaled by the data sheets and to two rough ResNet-18 epoch times from NVIDIA, github.com/dusty-nv/jetson-inference
  peak_gflop_per_s: measured, github.com/krrishnarraj/clpeak
  memory_gb_per_s: NVIDIA's specifications
  operator_overhead: assumed; clpeak measures 33 us for a bare kernel launch
  memory: NVIDIA's specifications
  runtime_memory: assumed
  idle_power: assumed; no published figure was found
  load_power: the rated power in NVIDIA's specifications, upper mode
evidence: scaled from a sibling
seconds_per:  # [forward, backward]
  matmul_flops: [8.85e-12, 8.85e-12]
  conv_flops: [8.69e-12, 8.65e-12]
  pointwise_flops: [7.55e-12, 7.42e-12]
  winograd_flops: [2.22e-12, 2.22e-12]
  grouped_flops: [1.14e-10, 1.19e-10]
  matmul_bytes: [2.29e-10, 2.28e-10]
  conv_bytes: [2.21e-10, 2.22e-10]
  grouped_bytes: [2.99e-10, 3.06e-10]
  unfolded_bytes: [2.37e-11, 2.37e-11]
  batch_norm_bytes: [2.14e-10, 2.12e-10]
  pooling_bytes: [2.44e-10, 2.45e-10]
  other_bytes: [2.78e-10, 2.35e-10]
  operators: [0.000128, 0.000141]
  conv_loops: [2.45e-09, 2.45e-09]
  input_bytes: [8.43e-11, 8.43e-11]

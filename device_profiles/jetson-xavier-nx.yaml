name: jetson-xavier-nx
processor: gpu
peak_gflop_per_s: 845.0
memory_gb_per_s: 59.7
memory: 8589.934592 MB
runtime_memory: 1000 MB
idle_power: 3 W
load_power: 15 W
sibling: jetson-nano
sources:
  seconds_per: the Nano's costs over 3.07, the ratio of SSD epoch times from NVIDIA, github.com/dusty-nv/jetson-inference
  peak_gflop_per_s: 2 x cores x clock, from NVIDIA's specifications
  memory_gb_per_s: NVIDIA's specifications
  memory: NVIDIA's specifications
  runtime_memory: assumed
  idle_power: assumed; no published figure was found
  load_power: the rated power in NVIDIA's specifications
evidence: scaled from a sibling
seconds_per:  # [forward, backward]
  matmul_flops: [2.88e-12, 2.88e-12]
  conv_flops: [2.83e-12, 2.82e-12]
  pointwise_flops: [2.46e-12, 2.42e-12]
  winograd_flops: [7.23e-13, 7.23e-13]
  grouped_flops: [3.71e-11, 3.87e-11]
  matmul_bytes: [7.45e-11, 7.42e-11]
  conv_bytes: [7.19e-11, 7.23e-11]
  grouped_bytes: [9.73e-11, 9.96e-11]
  unfolded_bytes: [7.72e-12, 7.72e-12]
  batch_norm_bytes: [6.97e-11, 6.9e-11]
  pooling_bytes: [7.94e-11, 7.98e-11]
  other_bytes: [9.05e-11, 7.65e-11]
  operators: [4.17e-05, 4.59e-05]
  conv_loops: [7.98e-10, 7.98e-10]
  input_bytes: [2.74e-11, 2.74e-11]

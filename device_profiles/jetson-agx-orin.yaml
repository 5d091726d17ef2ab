name: jetson-agx-orin
processor: gpu
peak_gflop_per_s: 5325.0
memory_gb_per_s: 204.8
operator_overhead: 0.00003 s
memory: 34359.738368 MB
runtime_memory: 1000 MB
idle_power: 10 W
load_power: 60 W
sibling: jetson-tx2
sources:
  seconds_per: the TX2's costs, scaled by the data sheets and to two estimated epoch times at MAXN in doi 10.1016/j.future.2024.07.001, Table 3
  peak_gflop_per_s: 2 x cores x clock, from NVIDIA's specifications
  memory_gb_per_s: NVIDIA's specifications
  operator_overhead: assumed
  memory: NVIDIA's specifications; also sold with 64 GB
  runtime_memory: assumed
  idle_power: assumed; no published figure was found
  load_power: the rated power in NVIDIA's specifications
evidence: scaled from a sibling
seconds_per:  # [forward, backward]
  matmul_flops: [2.75e-13, 2.75e-13]
  conv_flops: [2.71e-13, 2.7e-13]
  pointwise_flops: [2.5e-13, 2.47e-13]
  winograd_flops: [6.85e-14, 6.85e-14]
  grouped_flops: [2.32e-12, 2.41e-12]
  matmul_bytes: [1.2e-11, 1.19e-11]
  conv_bytes: [1.13e-11, 1.13e-11]
  grouped_bytes: [1.61e-11, 1.65e-11]
  unfolded_bytes: [1.24e-12, 1.24e-12]
  batch_norm_bytes: [1.12e-11, 1.11e-11]
  pooling_bytes: [1.26e-11, 1.26e-11]
  other_bytes: [1.45e-11, 1.23e-11]
  operators: [2.6e-05, 2.86e-05]
  conv_loops: [4.17e-10, 4.17e-10]
  input_bytes: [1.42e-11, 1.42e-11]

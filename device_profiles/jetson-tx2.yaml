name: jetson-tx2
processor: gpu
peak_gflop_per_s: 666.0
memory_gb_per_s: 58.4
operator_overhead: 0.00006 s
memory: 8589.934592 MB
runtime_memory: 1000 MB
idle_power: 2 W
load_power: 15 W
sources:
  seconds_per: Rajagopal and Bouganis, arXiv 2108.05580, github.com/ICIdsl/performance_modelling; torch 1.6
  peak_gflop_per_s: 2 x cores x clock, from NVIDIA's specifications
  memory_gb_per_s: NVIDIA's specifications
  operator_overhead: assumed
  memory: NVIDIA's specifications
  runtime_memory: assumed
  idle_power: assumed; no published figure was found
  load_power: the rated power in NVIDIA's specifications, upper mode
evidence: fitted
seconds_per:  # [forward, backward]
  matmul_flops: [2.61e-12, 2.61e-12]
  conv_flops: [2.57e-12, 2.56e-12]
  pointwise_flops: [2.29e-12, 2.26e-12]
  winograd_flops: [6.55e-13, 6.55e-13]
  grouped_flops: [2.85e-11, 2.96e-11]
  matmul_bytes: [6.84e-11, 6.81e-11]
  conv_bytes: [6.6e-11, 6.61e-11]
  grouped_bytes: [8.92e-11, 9.13e-11]
  unfolded_bytes: [7.06e-12, 7.06e-12]
  batch_norm_bytes: [6.38e-11, 6.32e-11]
  pooling_bytes: [7.28e-11, 7.3e-11]
  other_bytes: [8.28e-11, 7e-11]
  operators: [6.13e-05, 6.76e-05]
  conv_loops: [1.18e-09, 1.18e-09]
  input_bytes: [4.05e-11, 4.05e-11]

name: jetson-orin-nano
processor: gpu
peak_gflop_per_s: 1280.0
operator_overhead: 0.000045 s
memory: 8589.934592 MB
runtime_memory: 1000 MB
idle_power: 4 W
load_power: 15 W
sibling: jetson-agx-orin
sources:
  seconds_per: no training time is published; the AGX Orin's costs, scaled by the data sheets
  peak_gflop_per_s: 2 x cores x clock, from NVIDIA's specifications
  operator_overhead: assumed
  memory: NVIDIA's specifications
  runtime_memory: assumed
  idle_power: assumed; no published figure was found
  load_power: the rated power in NVIDIA's specifications
evidence: data sheet only
seconds_per:  # [forward, backward]
  matmul_flops: [1.14e-12, 1.14e-12]
  conv_flops: [1.13e-12, 1.12e-12]
  pointwise_flops: [1.04e-12, 1.03e-12]
  winograd_flops: [2.85e-13, 2.85e-13]
  grouped_flops: [9.65e-12, 1e-11]
  matmul_bytes: [4.99e-11, 4.95e-11]
  conv_bytes: [4.7e-11, 4.7e-11]
  grouped_bytes: [6.7e-11, 6.86e-11]
  unfolded_bytes: [5.16e-12, 5.16e-12]
  batch_norm_bytes: [4.66e-11, 4.62e-11]
  pooling_bytes: [5.24e-11, 5.24e-11]
  other_bytes: [6.03e-11, 5.12e-11]
  operators: [3.9e-05, 4.29e-05]
  conv_loops: [6.25e-10, 6.25e-10]
  input_bytes: [2.13e-11, 2.13e-11]

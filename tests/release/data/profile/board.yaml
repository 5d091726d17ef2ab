name: raspberry-pi-5
processor: cpu
peak_gflop_per_s: 153.5
memory_gb_per_s: 10.54
operator_overhead: 0.000025 s
memory: 8589.934592 MB
runtime_memory: 400 MB
idle_power: 2.8 W
load_power: 9.7 W
sibling: raspberry-pi-5
sources:
  seconds_per: the shipped profile, refitted to device_timings.csv
  peak_gflop_per_s: measured, github.com/pigirons/cpufp
  memory_gb_per_s: twice the memcpy rate of 5.27 GB/s in github.com/ThomasKaiser/sbc-bench
  operator_overhead: assumed
  memory: the variant that was tested
  runtime_memory: assumed
  idle_power: github.com/geerlingguy/sbc-reviews
  load_power: github.com/geerlingguy/sbc-reviews
evidence: fitted
seconds_per:  # [forward, backward]
  matmul_flops: [1.01e-11, 1.1e-11]
  conv_flops: [1.52e-11, 1.73e-11]
  pointwise_flops: [6.27e-11, 1.84e-11]
  winograd_flops: [2.08e-11, 3.01e-11]
  grouped_flops: [5.08e-10, 9.86e-10]
  matmul_bytes: [2.48e-10, 4.23e-10]
  conv_bytes: [3.48e-10, 2.66e-10]
  grouped_bytes: [5.39e-10, 3.72e-10]
  unfolded_bytes: [1.6e-10, 1.66e-10]
  batch_norm_bytes: [1.06e-09, 3.41e-10]
  pooling_bytes: [3.11e-10, 3.28e-10]
  other_bytes: [1.56e-10, 2.12e-10]
  operators: [4.59e-05, 4.64e-05]
  conv_loops: [6.43e-06, 4.83e-06]
  input_bytes: [2.86e-08, 2.42e-08]

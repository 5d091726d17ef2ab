name: raspberry-pi-4
processor: cpu
peak_gflop_per_s: 47.9
memory_gb_per_s: 5.1
operator_overhead: 0.00006 s
memory: 8589.934592 MB
runtime_memory: 400 MB
idle_power: 1.6 W
load_power: 5 W
sources:
  seconds_per: J. Fernandez-Marques, github.com/jafermarq/federated-embedded-vision; torch 1.13.1
  peak_gflop_per_s: measured, github.com/pigirons/cpufp
  memory_gb_per_s: twice the memcpy rate of 2.55 GB/s in github.com/ThomasKaiser/sbc-bench
  operator_overhead: assumed
  memory: the largest variant; it is sold with 1 to 8 GB
  runtime_memory: assumed
  idle_power: github.com/geerlingguy/sbc-reviews; another source gives 3.1 W
  load_power: github.com/geerlingguy/sbc-reviews
evidence: fitted
seconds_per:  # [forward, backward]
  matmul_flops: [2.89e-11, 3.1e-11]
  conv_flops: [3.9e-11, 4.32e-11]
  pointwise_flops: [1.49e-10, 4.76e-11]
  winograd_flops: [3.82e-11, 5.18e-11]
  grouped_flops: [1.16e-09, 2.28e-09]
  matmul_bytes: [3.06e-10, 4.85e-10]
  conv_bytes: [6.41e-10, 4.9e-10]
  grouped_bytes: [1.05e-09, 7.28e-10]
  unfolded_bytes: [2.67e-10, 2.76e-10]
  batch_norm_bytes: [2.57e-09, 7.9e-10]
  pooling_bytes: [5.16e-10, 5.44e-10]
  other_bytes: [2.3e-10, 2.86e-10]
  operators: [8.49e-05, 8.57e-05]
  conv_loops: [1.22e-05, 9.19e-06]
  input_bytes: [5.45e-08, 4.59e-08]

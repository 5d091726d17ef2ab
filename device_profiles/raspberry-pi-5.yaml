name: raspberry-pi-5
processor: cpu
peak_gflop_per_s: 153.5
memory_gb_per_s: 10.54
operator_overhead: 0.000025 s
memory: 8589.934592 MB
runtime_memory: 400 MB
idle_power: 2.8 W
load_power: 9.7 W
sibling: raspberry-pi-4
sources:
  seconds_per: J. Fernandez-Marques, github.com/jafermarq/federated-embedded-vision; torch 1.13.1
  peak_gflop_per_s: measured, github.com/pigirons/cpufp
  memory_gb_per_s: twice the memcpy rate of 5.27 GB/s in github.com/ThomasKaiser/sbc-bench
  operator_overhead: assumed
  memory: the variant that was tested
  runtime_memory: assumed
  idle_power: github.com/geerlingguy/sbc-reviews
  load_power: github.com/geerlingguy/sbc-reviews
evidence: fitted
seconds_per:  # [forward, backward]
  matmul_flops: [1.03e-11, 1.13e-11]
  conv_flops: [1.51e-11, 1.71e-11]
  pointwise_flops: [6.24e-11, 1.83e-11]
  winograd_flops: [2.05e-11, 2.96e-11]
  grouped_flops: [4.94e-10, 9.52e-10]
  matmul_bytes: [2.34e-10, 3.92e-10]
  conv_bytes: [3.61e-10, 2.76e-10]
  grouped_bytes: [5.73e-10, 3.96e-10]
  unfolded_bytes: [1.61e-10, 1.67e-10]
  batch_norm_bytes: [1.15e-09, 3.68e-10]
  pooling_bytes: [3.13e-10, 3.3e-10]
  other_bytes: [1.53e-10, 2e-10]
  operators: [4.61e-05, 4.66e-05]
  conv_loops: [6.37e-06, 4.79e-06]
  input_bytes: [2.89e-08, 2.44e-08]

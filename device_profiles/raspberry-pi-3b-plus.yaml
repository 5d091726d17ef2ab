name: raspberry-pi-3b-plus
processor: cpu
memory_gb_per_s: 2.26
memory: 1073.741824 MB
runtime_memory: 400 MB
idle_power: 3.1 W
load_power: 5.6 W
sibling: raspberry-pi-4
sources:
  seconds_per: no training time is published; the Pi 4's costs times the ratio of memory rates
  memory_gb_per_s: twice the memcpy rate of 1.13 GB/s in github.com/ThomasKaiser/sbc-bench
  memory: Raspberry Pi's specifications
  runtime_memory: assumed
  idle_power: github.com/geerlingguy/sbc-reviews
  load_power: github.com/geerlingguy/sbc-reviews
evidence: data sheet only
seconds_per:  # [forward, backward]
  matmul_flops: [6.52e-11, 7e-11]
  conv_flops: [8.8e-11, 9.75e-11]
  pointwise_flops: [3.36e-10, 1.07e-10]
  winograd_flops: [8.62e-11, 1.17e-10]
  grouped_flops: [2.62e-09, 5.15e-09]
  matmul_bytes: [6.91e-10, 1.09e-09]
  conv_bytes: [1.45e-09, 1.11e-09]
  grouped_bytes: [2.37e-09, 1.64e-09]
  unfolded_bytes: [6.03e-10, 6.23e-10]
  batch_norm_bytes: [5.8e-09, 1.78e-09]
  pooling_bytes: [1.16e-09, 1.23e-09]
  other_bytes: [5.19e-10, 6.45e-10]
  operators: [0.000192, 0.000193]
  conv_loops: [2.75e-05, 2.07e-05]
  input_bytes: [1.23e-07, 1.04e-07]

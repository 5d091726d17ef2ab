name: raspberry-pi-5
processor: cpu
sibling: raspberry-pi-4
peak_gflop_per_s: 153.5
memory_gb_per_s: 10.54
operator_overhead: 25 us
memory: 8 GiB
runtime_memory: 400 MB
idle_power: 2.8 W
load_power: 9.7 W
sources:
  seconds_per: J. Fernandez-Marques, github.com/jafermarq/federated-embedded-vision; torch 1.13.1
  peak_gflop_per_s: measured, github.com/pigirons/cpufp
  memory_gb_per_s: twice the memcpy rate of 5.27 GB/s in github.com/ThomasKaiser/sbc-bench
  operator_overhead: assumed
  memory: the variant that was tested
  runtime_memory: assumed
  idle_power: github.com/geerlingguy/sbc-reviews
  load_power: github.com/geerlingguy/sbc-reviews

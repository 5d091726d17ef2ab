name: raspberry-pi-4
processor: cpu
peak_gflop_per_s: 47.9
memory_gb_per_s: 5.1
operator_overhead: 60 us
memory: 8 GiB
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

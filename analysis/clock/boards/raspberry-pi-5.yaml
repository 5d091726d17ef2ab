name: raspberry-pi-5
processor: cpu
software: torch-2
peak_gflop_per_s: 153.5
memory_gb_per_s: 10.54
operator_overhead: 25 us
memory: 8 GiB
idle_power: 2.8 W
load_power: 8 W
wifi_rate: 186 Mbit/s
runtime_memory: 400 MB
overhead: light
sources:
  software: what pip installs on a 64-bit Raspberry Pi OS
  peak_gflop_per_s: measured, github.com/pigirons/cpufp
  memory_gb_per_s: twice the memcpy rate of 5.27 GB/s in github.com/ThomasKaiser/sbc-bench
  operator_overhead: assumed
  memory: the variant that was tested
  idle_power: github.com/geerlingguy/sbc-reviews
  load_power: assumed to be 83% of the 9.7 W under stress in github.com/geerlingguy/sbc-reviews, as on the other two Pis
  wifi_rate: github.com/geerlingguy/sbc-reviews
  runtime_memory: assumed
  overhead: a Flower client on four Pis, github.com/sco-edge/E2FL

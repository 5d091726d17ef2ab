name: raspberry-pi-4
processor: cpu
software: torch-2
peak_gflop_per_s: 47.9
memory_gb_per_s: 5.1
operator_overhead: 60 us
memory: 8 GiB
idle_power: 2 W
load_power: 4.35 W
wifi_rate: 108 Mbit/s
runtime_memory: 400 MB
overhead: light
sources:
  software: what pip installs on a 64-bit Raspberry Pi OS
  peak_gflop_per_s: measured, github.com/pigirons/cpufp
  memory_gb_per_s: twice the memcpy rate of 2.55 GB/s in github.com/ThomasKaiser/sbc-bench
  operator_overhead: assumed
  memory: the largest variant; it is sold with 1 to 8 GB
  idle_power: before training, github.com/AndAgio/EneA-FL
  load_power: the median of three models, github.com/AndAgio/EneA-FL
  wifi_rate: github.com/geerlingguy/sbc-reviews
  runtime_memory: assumed
  overhead: a Flower client on four Pis, github.com/sco-edge/E2FL

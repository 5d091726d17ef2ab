name: raspberry-pi-3b-plus
processor: cpu
software: torch-2
peak_gflop_per_s: 22.4
memory_gb_per_s: 2.26
operator_overhead: 135 us
memory: 1 GiB
idle_power: 3.6 W
load_power: 4.4 W
wifi_rate: 24.5 Mbit/s
runtime_memory: 400 MB
overhead: light
sources:
  software: what pip installs on a 64-bit Raspberry Pi OS
  peak_gflop_per_s: assumed, 4 cores x 1.4 GHz x 4
  memory_gb_per_s: twice the memcpy rate of 1.13 GB/s in github.com/ThomasKaiser/sbc-bench
  operator_overhead: assumed, the Pi 4's times the ratio of memory rates
  memory: Raspberry Pi's specifications
  idle_power: between rounds, github.com/CashelF/edge-project
  load_power: while training, github.com/CashelF/edge-project
  wifi_rate: github.com/geerlingguy/sbc-reviews
  runtime_memory: assumed
  overhead: a Flower client on four Pis, github.com/sco-edge/E2FL

name: raspberry-pi-3b-plus
processor: cpu
sibling: raspberry-pi-4
memory_gb_per_s: 2.26
memory: 1 GiB
runtime_memory: 400 MB
idle_power: 3.1 W
load_power: 5.6 W
sources:
  seconds_per: no training time is published; the Pi 4's costs times the ratio of memory rates
  memory_gb_per_s: twice the memcpy rate of 1.13 GB/s in github.com/ThomasKaiser/sbc-bench
  memory: Raspberry Pi's specifications
  runtime_memory: assumed
  idle_power: github.com/geerlingguy/sbc-reviews
  load_power: github.com/geerlingguy/sbc-reviews

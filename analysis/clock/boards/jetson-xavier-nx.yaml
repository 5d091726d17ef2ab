name: jetson-xavier-nx
processor: gpu
sibling: jetson-nano
peak_gflop_per_s: 845
memory_gb_per_s: 59.7
memory: 8 GiB
runtime_memory: 1 GB
idle_power: 3 W
load_power: 15 W
sources:
  seconds_per: the Nano's costs over 3.07, the ratio of SSD epoch times from NVIDIA, github.com/dusty-nv/jetson-inference
  peak_gflop_per_s: 2 x cores x clock, from NVIDIA's specifications
  memory_gb_per_s: NVIDIA's specifications
  memory: NVIDIA's specifications
  runtime_memory: assumed
  idle_power: assumed; no published figure was found
  load_power: the rated power in NVIDIA's specifications

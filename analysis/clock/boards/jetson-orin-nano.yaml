name: jetson-orin-nano
processor: gpu
sibling: jetson-agx-orin
peak_gflop_per_s: 1280
operator_overhead: 45 us
memory: 8 GiB
runtime_memory: 1 GB
idle_power: 4 W
load_power: 15 W
sources:
  seconds_per: no training time is published; the AGX Orin's costs, scaled by the data sheets
  peak_gflop_per_s: 2 x cores x clock, from NVIDIA's specifications
  operator_overhead: assumed
  memory: NVIDIA's specifications
  runtime_memory: assumed
  idle_power: assumed; no published figure was found
  load_power: the rated power in NVIDIA's specifications

name: jetson-agx-orin
processor: gpu
sibling: jetson-tx2
peak_gflop_per_s: 5325
memory_gb_per_s: 204.8
operator_overhead: 30 us
memory: 32 GiB
runtime_memory: 1 GB
idle_power: 10 W
load_power: 60 W
sources:
  seconds_per: the TX2's costs, scaled by the data sheets and to two estimated epoch times at MAXN in doi 10.1016/j.future.2024.07.001, Table 3
  peak_gflop_per_s: 2 x cores x clock, from NVIDIA's specifications
  memory_gb_per_s: NVIDIA's specifications
  operator_overhead: assumed
  memory: NVIDIA's specifications; also sold with 64 GB
  runtime_memory: assumed
  idle_power: assumed; no published figure was found
  load_power: the rated power in NVIDIA's specifications

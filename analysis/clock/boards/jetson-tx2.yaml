name: jetson-tx2
processor: gpu
peak_gflop_per_s: 666
memory_gb_per_s: 58.4
operator_overhead: 60 us
memory: 8 GiB
runtime_memory: 1 GB
idle_power: 2 W
load_power: 15 W
sources:
  seconds_per: Rajagopal and Bouganis, arXiv 2108.05580, github.com/ICIdsl/performance_modelling; torch 1.6
  peak_gflop_per_s: 2 x cores x clock, from NVIDIA's specifications
  memory_gb_per_s: NVIDIA's specifications
  operator_overhead: assumed
  memory: NVIDIA's specifications
  runtime_memory: assumed
  idle_power: assumed; no published figure was found
  load_power: the rated power in NVIDIA's specifications, upper mode

name: jetson-nano
processor: gpu
sibling: jetson-tx2
peak_gflop_per_s: 231
memory_gb_per_s: 25.6
operator_overhead: 90 us
memory: 4 GiB
runtime_memory: 1 GB
idle_power: 1.5 W
load_power: 10 W
sources:
  seconds_per: the TX2's costs, scaled by the data sheets and to two rough ResNet-18 epoch times from NVIDIA, github.com/dusty-nv/jetson-inference
  peak_gflop_per_s: measured, github.com/krrishnarraj/clpeak
  memory_gb_per_s: NVIDIA's specifications
  operator_overhead: assumed; clpeak measures 33 us for a bare kernel launch
  memory: NVIDIA's specifications
  runtime_memory: assumed
  idle_power: assumed; no published figure was found
  load_power: the rated power in NVIDIA's specifications, upper mode

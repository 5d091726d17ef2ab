name: jetson-xavier-nx
processor: gpu
software: torch-2
peak_gflop_per_s: 845
memory_gb_per_s: 59.7
operator_overhead: 45 us
memory: 8 GiB
idle_power: 3 W
host_power: 4.3 W
load_power: 11 W
runtime_memory: 2620 MiB
workspace_factor: 3
overhead: light
sources:
  software: NVIDIA's builds for its last JetPack
  peak_gflop_per_s: 2 x cores x clock, from NVIDIA's specifications
  memory_gb_per_s: NVIDIA's specifications
  operator_overhead: assumed
  memory: NVIDIA's specifications
  idle_power: assumed; no published figure was found
  host_power: assumed to be 1.3 W above idle, as on the Nano
  load_power: assumed to be three quarters of the rated 15 W, as was measured on the TX2
  runtime_memory: assumed to be the TX2's
  workspace_factor: assumed to be the TX2's
  overhead: assumed to be that of a Flower client on four Pis, github.com/sco-edge/E2FL

name: jetson-agx-orin
processor: gpu
software: torch-2
peak_gflop_per_s: 5325
memory_gb_per_s: 204.8
operator_overhead: 30 us
memory: 32 GiB
idle_power: 6.7 W
host_power: 8 W
load_power: 19 W
runtime_memory: 2620 MiB
workspace_factor: 3
overhead: light
sources:
  software: NVIDIA's builds for its last JetPack
  peak_gflop_per_s: 2 x cores x clock, from NVIDIA's specifications
  memory_gb_per_s: NVIDIA's specifications
  operator_overhead: assumed
  memory: NVIDIA's specifications; also sold with 64 GB
  idle_power: github.com/AmazingDD/Jetson-Energy-Monitor
  host_power: assumed to be 1.3 W above idle, as on the Nano
  load_power: set to meet github.com/AmazingDD/Jetson-Energy-Monitor, whose power mode is not known
  runtime_memory: assumed to be the TX2's
  workspace_factor: assumed to be the TX2's
  overhead: assumed to be that of a Flower client on four Pis, github.com/sco-edge/E2FL

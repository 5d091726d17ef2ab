name: jetson-agx-xavier
processor: gpu
software: torch-2
peak_gflop_per_s: 1410
memory_gb_per_s: 136.5
operator_overhead: 35 us
memory: 32 GiB
idle_power: 5.2 W
host_power: 5.3 W
load_power: 25 W
runtime_memory: 2620 MiB
workspace_factor: 3
overhead: light
sources:
  software: NVIDIA's builds for its last JetPack
  peak_gflop_per_s: 2 x cores x clock, from NVIDIA's specifications
  memory_gb_per_s: NVIDIA's specifications
  operator_overhead: assumed
  memory: NVIDIA's specifications; also sold with 16 and 64 GB
  idle_power: before training, github.com/AndAgio/EneA-FL
  host_power: training a tiny network, github.com/AndAgio/EneA-FL
  load_power: set to meet github.com/hongpeng-guo/BoFL, at the highest clocks
  runtime_memory: assumed to be the TX2's
  workspace_factor: assumed to be the TX2's
  overhead: assumed to be that of a Flower client on four Pis, github.com/sco-edge/E2FL

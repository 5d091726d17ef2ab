name: jetson-tx2
processor: gpu
software: torch-1
peak_gflop_per_s: 666
memory_gb_per_s: 58.4
operator_overhead: 60 us
memory: 8 GiB
idle_power: 2 W
host_power: 3.3 W
load_power: 11.5 W
runtime_memory: 2620 MiB
workspace_factor: 3
copies_relu6_inputs: false
overhead: light
sources:
  software: its last JetPack, 4.6, has Python 3.6
  peak_gflop_per_s: 2 x cores x clock, from NVIDIA's specifications
  memory_gb_per_s: NVIDIA's specifications
  operator_overhead: assumed
  memory: NVIDIA's specifications
  idle_power: assumed; no published figure was found
  host_power: assumed to be 1.3 W above idle, as on the Nano
  load_power: set to meet github.com/hongpeng-guo/BoFL
  runtime_memory: set to meet the batches that ran and failed in github.com/ICIdsl/performance_modelling
  workspace_factor: set to meet the batches that ran and failed in github.com/ICIdsl/performance_modelling
  copies_relu6_inputs: the allocator's peak for MobileNetV2 under PyTorch 1.6, github.com/ICIdsl/performance_modelling
  overhead: assumed to be that of a Flower client on four Pis, github.com/sco-edge/E2FL

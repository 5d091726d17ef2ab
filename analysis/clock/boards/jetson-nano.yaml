name: jetson-nano
processor: gpu
software: torch-1
peak_gflop_per_s: 231
memory_gb_per_s: 25.6
operator_overhead: 90 us
memory: 4 GiB
idle_power: 1.9 W
host_power: 3.2 W
load_power: 7.5 W
runtime_memory: 2620 MiB
workspace_factor: 3
copies_relu6_inputs: false
overhead: light
sources:
  software: its last JetPack, 4.6, has Python 3.6
  peak_gflop_per_s: measured, github.com/krrishnarraj/clpeak
  memory_gb_per_s: NVIDIA's specifications
  operator_overhead: assumed; clpeak measures 33 us for a bare kernel launch
  memory: NVIDIA's specifications
  idle_power: github.com/gigwegbe/nvflare-on-jetson
  host_power: set to meet github.com/gigwegbe/nvflare-on-jetson and github.com/AndAgio/EneA-FL
  load_power: assumed to be three quarters of the rated 10 W, as was measured on the TX2
  runtime_memory: assumed to be the TX2's
  workspace_factor: assumed to be the TX2's
  copies_relu6_inputs: the allocator's peak for MobileNetV2 under PyTorch 1.6, github.com/ICIdsl/performance_modelling
  overhead: assumed to be that of a Flower client on four Pis, github.com/sco-edge/E2FL

# What does freezing save on ResNet12, one of the networks of FedFreeze's paper?
# The main comparison is FedFreeze's speed-up to 40% over no freezing, on Pi 4s with the light overhead and Wi-Fi. The
# methods are tuned there too. The target lies well below the 46% at which one run without freezing ended, on a tuning seed.
# The eight fleets train alike but for rounding, so they are no independent evidence on the rounds or the accuracy.
data: {path: ../../analysis/cifar10-subset.npz}
partition: {kind: dirichlet, alpha: 0.5, balanced: true}
model: resnet12
train: {epochs: 5, batch_size: 20, momentum: 0.9, weight_decay: 5e-4, clip_norm: 10}
fleet:
  - {name: boards, count: 100, device: raspberry-pi-4, overhead: light, link: wifi}
clock: uncertain
server: {concurrency: 10}
algorithms:
  - {name: fedavg, label: No freezing, lr: 0.00516}
  - {name: fedfreeze, lr: 0.00292, mu: 10.1}
  - {name: fedavg, freezing: {name: autofreeze, every_rounds: 20}, label: AutoFreeze, lr: 0.00516}
sweep:
  fleet.boards.device: [raspberry-pi-4, jetson-nano]
  fleet.boards.overhead: [light, heavy]
  fleet.boards.link: [wifi, lte]
seeds: [0, 1, 2]
evaluate: {versions: 1}
final_evaluations: 10
target: 0.40  # The times to 45% are reported too.
stop: {versions: 60}
# Tuned by simfl tune: 10 trials for each algorithm, on the seeds [100, 101].
# The trials ran with --accelerator cuda, on an NVIDIA H100 with torch 2.11. That key is left out here, so the runs use the CPU.

# What does freezing save on ResNet12, one of the networks of FedFreeze's paper?
# The main comparison is FedFreeze's speed-up to 40% over no freezing, on Pi 4s with the light overhead and Wi-Fi. The
# methods are tuned there too. The target lies well below the 46% at which one run without freezing ended, on a tuning seed.
# The eight fleets train alike but for rounding, so they are no independent evidence on the rounds or the accuracy.
data: {path: ../cifar10-subset.npz}
partition: {kind: dirichlet, alpha: 0.5, balanced: true}
model: resnet12
train: {epochs: 5, batch_size: 20, momentum: 0.9, weight_decay: 5e-4, clip_norm: 10}
fleet:
  - {name: boards, count: 100, device: raspberry-pi-4, overhead: light, link: wifi}
clock: uncertain
server: {concurrency: 10}
algorithms:
  - {name: fedavg, label: No freezing}
  - fedfreeze
  - {name: fedavg, freezing: {name: autofreeze, every_rounds: 3}, label: AutoFreeze}
sweep:
  fleet.boards.device: [raspberry-pi-4, jetson-nano]
  fleet.boards.overhead: [light, heavy]
  fleet.boards.link: [wifi, lte]
seeds: [0, 1, 2]
evaluate: {versions: 1}
final_evaluations: 10
target: 0.40  # The times to 45% are reported too.
stop: {versions: 60}
tune:
  trials: 10
  seeds: [100, 101]
  space:
    train.lr: {log: [0.002, 0.05]}
    algorithms.fedfreeze.mu: {log: [1.0, 16.0]}
    algorithms.AutoFreeze.freezing.every_rounds: [2, 3, 5, 10, 20]

# What does freezing save on LeNet?
# The main comparison is FedFreeze's speed-up to 87% over no freezing, on Pi 4s with the light overhead and Wi-Fi, where
# compute is the largest part of a job. The methods are tuned there too. FedAvg took about 40 rounds to that target in
# ../fastest, which leaves the freezers time to act.
# The eight fleets train alike but for rounding, so they are no independent evidence on the rounds or the accuracy.
data: {name: fashion-mnist}
partition: {kind: dirichlet, alpha: 0.5, balanced: true}
model: lenet5
train: {epochs: 5, batch_size: 50, clip_norm: 10}
fleet:
  - {name: boards, count: 100, device: raspberry-pi-4, overhead: light, link: wifi}
clock: uncertain
server: {concurrency: 10}
algorithms:
  - {name: fedavg, label: No freezing, lr: 0.218}
  - {name: fedfreeze, lr: 0.265, mu: 3.63}
  - {name: fedavg, freezing: {name: autofreeze, every_rounds: 4}, label: AutoFreeze, lr: 0.201}
sweep:
  fleet.boards.device: [raspberry-pi-4, jetson-nano]
  fleet.boards.overhead: [light, heavy]
  fleet.boards.link: [wifi, lte]
seeds: [0, 1, 2, 3, 4]
evaluate: {versions: 1}
final_evaluations: 20
target: 0.87  # The times to 80%, 85% and 88% are reported too.
stop: {versions: 150}
# Tuned by simfl tune: 16 trials for each algorithm, on the seeds [100, 101].

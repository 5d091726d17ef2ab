# Tuning in effect turned AutoFreeze off: at an interval of 20 rounds, its trials held the target before it could freeze
# a layer. It also raised FedFreeze's `mu` from 4 to 10.1, and gave it a rate of its own.
# Here both freezers have their defaults and the rate of no freezing, on the fleet of the main comparison.
# The comparisons are each freezer's speed-up to 40%, and its time and final accuracy after 60 rounds.
data: {path: ../cifar10-subset.npz}
partition: {kind: dirichlet, alpha: 0.5, balanced: true}
model: resnet12
train: {epochs: 5, batch_size: 20, momentum: 0.9, weight_decay: 5e-4, clip_norm: 10, lr: 0.00516}
fleet:
  - {name: boards, count: 100, device: raspberry-pi-4, overhead: light, link: wifi}
clock: uncertain
server: {concurrency: 10}
algorithms:
  - {name: fedavg, label: No freezing}
  - fedfreeze
  - {name: fedavg, freezing: autofreeze, label: AutoFreeze}
seeds: [0, 1, 2]
evaluate: {versions: 1}
final_evaluations: 10
target: 0.40
stop: {versions: 60}

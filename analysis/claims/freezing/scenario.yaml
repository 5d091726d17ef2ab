# Speed-up against accuracy lost, in FedFreeze's set-up for Fashion-MNIST, shortened to 120 rounds of one epoch.
# The script prices the same jobs on other boards.
data: {name: fashion-mnist}
partition: {kind: shards, shards_per_client: 5}
model: fedfreeze-lenet
train: {epochs: 1, batch_size: 20, lr: 0.01, momentum: 0.9, weight_decay: 5e-4, clip_norm: 10}
fleet:
  - {count: 100, device: raspberry-pi-4, link: wifi}
server: {concurrency: 10}
algorithms:
  - fedavg
  - {name: fedfreeze, mu: 4, label: mu 4}
  - {name: fedfreeze, mu: 2, label: mu 2}
  - {name: fedfreeze, mu: 1, label: mu 1}
  - {name: fedfreeze, mu: 0.5, label: mu 0.5}
  - {name: fedavg, freezing: autofreeze, label: AutoFreeze}
  - {name: fedavg, freezing: alf, label: ALF}
seeds: [0, 1, 2]
evaluate: {versions: 4}
target: 0.70
stop: {versions: 120}

# FedFreeze's full set-up for Fashion-MNIST (not run)
# The cohort, the number of rounds, the local epochs and the link are our choices. LeNet is the authors' demo's.
data: {name: fashion-mnist}
partition: {kind: shards, shards_per_client: 5}
model: fedfreeze-lenet
train: {epochs: 2, batch_size: 20, lr: 0.01, momentum: 0.9, weight_decay: 5e-4, clip_norm: 10}
fleet:
  - {count: 100, device: raspberry-pi-4, link: home-us}
server: {concurrency: 10}
algorithms:
  - fedavg
  - fedfreeze
  - {name: fedavg, freezing: autofreeze, label: autofreeze}
  - {name: fedavg, freezing: alf, label: alf}
sweep: {fleet.0.device: [raspberry-pi-4, jetson-nano]}
seeds: [0, 1, 2]
stop: {versions: 200}

# A short run of FedFreeze's ResNet12 on the CIFAR-10 subset.
data: {path: cifar10-subset.npz}  # Give the file with --data.
partition: {kind: shards, shards_per_client: 5}
model: resnet12
train: {epochs: 1, batch_size: 20, lr: 0.01, momentum: 0.9, weight_decay: 5e-4, clip_norm: 10}
fleet:
  - {count: 20, device: raspberry-pi-4, link: wifi}
server: {concurrency: 5}
algorithms:
  - fedavg
  - {name: fedfreeze, mu: 4, label: mu 4}
seeds: [0, 1, 2]
evaluate: {versions: 2}
stop: {versions: 20}

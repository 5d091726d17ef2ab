# FedFreeze against FedAvg on Raspberry Pis, in a few minutes
data: {name: fashion-mnist-small}
partition: {kind: shards, shards_per_client: 5}
model: fedfreeze-lenet
train: {epochs: 2, batch_size: 20, lr: 0.01, momentum: 0.9, weight_decay: 5e-4, clip_norm: 10}
networks: {lab: wifi-5ghz}  # One access point, which all the boards share.
fleet:
  - {count: 20, device: raspberry-pi-4, link: {preset: wifi, network: lab}}
server: {concurrency: 5}
algorithms:
  - fedavg
  - {name: fedfreeze, mu: 4, label: fedfreeze mu 4}
  - {name: fedfreeze, mu: 1, label: fedfreeze mu 1}
evaluate: {versions: 2}
target: 0.75
stop: {versions: 80}

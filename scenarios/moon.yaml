# MOON against FedAvg on Raspberry Pis, in a few minutes
data: {name: fashion-mnist-small}
partition: {kind: dirichlet, alpha: 0.5, balanced: true}
model: moon-cnn
train: {epochs: 3, batch_size: 64, lr: 0.01, momentum: 0.9, weight_decay: 1e-5}
networks: {lab: wifi-5ghz}  # One access point, which all the boards share.
fleet:
  - {count: 10, device: raspberry-pi-4, link: {preset: wifi, network: lab}}
algorithms: [fedavg, {name: moon, mu: 1}]
evaluate: {versions: 1}
target: 0.75
stop: {versions: 25}

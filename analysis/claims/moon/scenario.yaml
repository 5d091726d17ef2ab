# MOON's set-up for CIFAR-10 on the subset, shortened to 30 rounds of 5 epochs. Nothing is tuned.
data: {path: cifar10-subset.npz}  # Give the file with --data.
partition: {kind: dirichlet, alpha: 0.5}
model: moon-cnn
train: {epochs: 5, batch_size: 64, lr: 0.01, momentum: 0.9, weight_decay: 1e-5, augment: {crop: 4, flip: true}}
fleet:
  - {count: 10, device: raspberry-pi-4, link: wifi}
algorithms: [fedavg, {name: fedprox, mu: 0.01}, {name: moon, mu: 5}]
seeds: [0, 1, 2]
evaluate: {versions: 1}
target: 0.40
stop: {versions: 30}

# MOON's set-up for CIFAR-10, on a fifth of the images and for 30 rounds of 5 epochs, which is 3% of the paper's steps.
# The main comparison is MOON's final accuracy less FedAvg's. Beside it stands the speed-up to 40%.
data: {path: ../cifar10-subset.npz}
partition: {kind: dirichlet, alpha: 0.5, balanced: true}
model: moon-cnn
train:
  epochs: 5
  batch_size: 64
  momentum: 0.9
  weight_decay: 1e-5
  clip_norm: 10
  augment: {crop: 4, padding: reflect, flip: true}
fleet:
  - {count: 5, device: raspberry-pi-4, link: wifi}
  - {count: 5, device: jetson-nano, link: wifi}
clock: uncertain
algorithms: [{name: fedavg, lr: 0.0208}, {name: fedprox, lr: 0.0302, mu: 0.0261}, {name: moon, lr: 0.0208, mu: 2.3}]
seeds: [0, 1, 2, 3, 4]
evaluate: {versions: 1}
final_evaluations: 3
target: 0.40
stop: {versions: 30}
# Tuned by simfl tune: 12 trials for each algorithm, on the seeds [100, 101].

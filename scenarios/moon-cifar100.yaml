# MOON's full set-up for CIFAR-100 (not run)
# The paper simulates no devices, so the fleet is our choice.
data: {name: cifar100}
partition: {kind: dirichlet, alpha: 0.5, balanced: true}
model: moon-resnet50
train:
  epochs: 10
  batch_size: 64
  lr: 0.01
  momentum: 0.9
  weight_decay: 1e-5
  augment: {crop: 4, flip: true, rotate_degrees: 15}
networks: {lab: wifi-5ghz}  # One access point, which all the boards share.
fleet:
  - {count: 10, device: jetson-tx2, link: {preset: wifi, network: lab}}
algorithms: [fedavg, fedprox, {name: moon, mu: 1}]
seeds: [0, 1, 2]
evaluate: {versions: 1}
stop: {versions: 100}

# Requests at random slots, from which `simfl pretrain` makes the meta model that asking.yaml names.
# The set-up is that of its middling link, the values are those tuned in ../fastest, and the seeds are used nowhere else.
data: {name: fashion-mnist}
partition: {kind: dirichlet, alpha: 0.5, balanced: true}
model: lenet5
train: {epochs: 5, batch_size: 50, clip_norm: 10}
fleet:
  - {count: 50, device: raspberry-pi-4, link: {preset: home-us, down: 1.9 Mbit/s}, slowdown: {uniform: [1, 5]}}
  - {count: 50, device: jetson-nano, link: {preset: home-us, down: 1.9 Mbit/s}, slowdown: {uniform: [1, 5]}}
clock: uncertain
server: {concurrency: 10}
algorithms:
  - {name: fedasmu, request: random, lr: 0.283, mu_alpha: 9.44, mu_beta: 13.8}
seeds: [200, 201, 202, 203]
evaluate: {uploads: 500}
stop: {uploads: 500}

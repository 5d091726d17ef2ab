# Tuned over-selection starts 20 jobs a round, while the other methods of ../fastest/tuned.yaml keep 10 at work.
# Who is fastest to 80% if all may use 20? The values are those tuned there, so only the baseline is tuned for this.
# The main comparison is FedASMU's speed-up to 80% over over-selection.
data: {name: fashion-mnist}
partition: {kind: dirichlet, alpha: 0.5, balanced: true}
model: lenet5
train: {epochs: 5, batch_size: 50, clip_norm: 10}
fleet:
  - {name: homes, count: 45, device: raspberry-pi-4, link: home-us, slowdown: {uniform: [1, 5]}}
  - {name: jetsons, count: 40, device: jetson-nano, link: home-us, slowdown: {uniform: [1, 5]}}
  - {name: field, count: 15, device: raspberry-pi-3b-plus, link: lte-driving, slowdown: {uniform: [1, 3]}}
clock: uncertain
server: {concurrency: 20}
algorithms:
  - {name: fedavg, lr: 0.247}
  - {name: fedavg, over_select: 2, label: Over-selection, lr: 0.225, server: {concurrency: 10}}
  - {name: fedasync, lr: 0.223, alpha: 0.846}
  - {name: fedbuff, lr: 0.179, buffer: 1, server_lr: 0.508}
  - {name: ca2fl, lr: 0.164, buffer: 1, server_lr: 0.118}
  - {name: pisces, lr: 0.223, bound: 10}
  - {name: fedasmu, lr: 0.283, mu_beta: 13.8, mu_alpha: 9.44}
baseline: Over-selection
seeds: [0, 1, 2, 3, 4]
evaluate: {uploads: 10}
target: 0.80
stop: {uploads: 2500, at_target: true}

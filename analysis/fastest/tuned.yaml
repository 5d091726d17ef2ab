# Who is fastest to 80%, and who ends highest after 2,500 uploads?
# The main comparison is FedASMU's speed-up to 80% over FedAvg with tuned over-selection.
data: {name: fashion-mnist}
partition: {kind: dirichlet, alpha: 0.5, balanced: true}
model: lenet5
train: {epochs: 5, batch_size: 50, clip_norm: 10}
fleet:
  - {name: homes, count: 45, device: raspberry-pi-4, link: home-us, slowdown: {uniform: [1, 5]}}
  - {name: jetsons, count: 40, device: jetson-nano, link: home-us, slowdown: {uniform: [1, 5]}}
  - {name: field, count: 15, device: raspberry-pi-3b-plus, link: lte-driving, slowdown: {uniform: [1, 3]}}
clock: uncertain
server: {concurrency: 10}
algorithms:
  - {name: fedavg, lr: 0.247}
  - {name: fedavg, over_select: 2, label: Over-selection, lr: 0.225}
  - {name: fedavg, over_select: 2, selection: {name: oort, penalty: 5}, label: Oort, lr: 0.0899}
  - {name: fedasync, lr: 0.223, alpha: 0.846}
  - {name: fedbuff, lr: 0.179, buffer: 1, server_lr: 0.508}
  - {name: ca2fl, lr: 0.164, buffer: 1, server_lr: 0.118}
  - {name: pisces, lr: 0.223, bound: 10}
  - {name: fedasmu, lr: 0.283, mu_beta: 13.8, mu_alpha: 9.44}
baseline: Over-selection
seeds: [0, 1, 2, 3, 4]
evaluate: {uploads: 10}
final_evaluations: 20
target: 0.80
stop: {uploads: 2500}
# Tuned by simfl tune: 16 trials for each algorithm, on the seeds [100, 101].

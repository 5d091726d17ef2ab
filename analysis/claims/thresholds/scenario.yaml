# FedASMU's staleness threshold beside FedAsync's. The script sets the tuned learning rates.
data: {name: fashion-mnist}
partition: {kind: dirichlet, alpha: 0.5}
model: lenet5
train: {epochs: 1, batch_size: 32}
fleet:
  - {count: 45, device: raspberry-pi-4, link: wifi, slowdown: {uniform: [1, 5]}}
  - {count: 15, device: raspberry-pi-3b-plus, link: lte, slowdown: {uniform: [1, 3]}}
  - {count: 40, device: jetson-nano, link: wifi, slowdown: {uniform: [1, 5]}}
server: {concurrency: 10}
algorithms: [fedasync, fedasmu]
sweep: {server.max_staleness: [2, 4, 8, 16, 98]}  # 98 is the paper's bound of 99, which counts a fresh update as 1.
seeds: [0, 1, 2, 3, 4]
evaluate: {uploads: 10}
target: 0.70
stop: {uploads: 1200, at_target: true}

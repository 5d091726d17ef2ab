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
  - fedavg
  - {name: fedavg, over_select: 1.3, label: Over-selection}
  - {name: fedavg, over_select: 1.3, selection: oort, label: Oort}
  - fedasync
  - fedbuff
  - ca2fl
  - pisces
  - fedasmu
baseline: Over-selection
seeds: [0, 1, 2, 3, 4]
evaluate: {uploads: 10}
final_evaluations: 20
target: 0.80
stop: {uploads: 2500}
tune:
  trials: 16
  seeds: [100, 101]
  stop: {uploads: 500}
  space:
    train.lr: {log: [0.03, 0.6]}
    algorithms.Over-selection.over_select: [1.1, 1.3, 1.5, 2]
    algorithms.Oort.over_select: [1.1, 1.3, 1.5, 2]
    algorithms.Oort.selection.penalty: [0, 2, 5, 10]
    algorithms.fedasync.alpha: {uniform: [0.1, 1.0]}
    algorithms.fedbuff.buffer: [1, 2, 5, 10]
    algorithms.fedbuff.server_lr: {log: [0.2, 3.0]}
    algorithms.ca2fl.buffer: [1, 2, 5, 10]
    algorithms.ca2fl.server_lr: {log: [0.05, 1.5]}
    algorithms.pisces.bound: [1, 2, 5, 10, 20]
    algorithms.fedasmu.mu_alpha: {log: [1.0, 100.0]}
    algorithms.fedasmu.mu_beta: {log: [1.0, 100.0]}

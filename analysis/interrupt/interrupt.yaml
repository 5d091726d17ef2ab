# In ../threshold, `interrupt` did best when only slow clients held two classes. That was one of many settings, so does
# it hold on fresh seeds? And would shorter jobs for everyone do as well, with no bound?
# The main comparison is FedASMU's final accuracy: a bound of 10 with `interrupt`, against no bound.
data: {name: fashion-mnist}
partition: {kind: dirichlet, alpha: 0.5, balanced: true, exclusive: {field: [8, 9]}}
model: lenet5
train: {epochs: 5, batch_size: 50, clip_norm: 10}
fleet:
  - {name: homes, count: 45, device: raspberry-pi-4, link: home-us, slowdown: {uniform: [1, 5]}}
  - {name: jetsons, count: 40, device: jetson-nano, link: home-us, slowdown: {uniform: [1, 5]}}
  - {name: field, count: 15, device: raspberry-pi-3b-plus, link: lte-driving, slowdown: {uniform: [1, 3]}}
clock: uncertain
server: {concurrency: 10}
algorithms:
  - {name: fedasmu, lr: 0.283, mu_alpha: 9.44, mu_beta: 13.8}
  - {name: fedasync, lr: 0.223, alpha: 0.846}
variants:
  no bound: {}
  interrupt at 10: {server.max_staleness: 10, server.on_stale: interrupt}
  one epoch: {train.epochs: 1}
baseline: {variant: no bound}
seeds: [5, 6, 7, 8, 9]
evaluate: {every: 5 s}
final_evaluations: 20
target: 0.80
stop: {time: 15 min}

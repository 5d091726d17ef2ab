# Which staleness bound, and which policy for a job that exceeds it?
# The main comparison is FedASMU's worst class when only slow clients hold two classes: a bound of 10 with `drop`,
# against no bound.
# With independent data and no bound, this is the set-up of ../fastest, so both methods keep their values from there.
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
  - {name: fedasmu, lr: 0.283, mu_alpha: 9.44, mu_beta: 13.8}
  - {name: fedasync, lr: 0.223, alpha: 0.846}
variants:
  independent: {}
  slow classes: {partition.exclusive: {field: [8, 9]}}
sweep:
  server.max_staleness: [2, 5, 10, 20, 40, null]
  server.on_stale: [drop, wait, interrupt]
baseline: {server.max_staleness: null}
seeds: [0, 1, 2, 3, 4]
evaluate: {every: 5 s}
final_evaluations: 20
target: 0.80  # The times to 70% are reported too, since a lost class may put 80% out of reach.
stop: {time: 15 min}

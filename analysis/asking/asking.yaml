# When does it pay for a FedASMU client to ask for the server's model in mid-job?
# The main comparison is the learned rule's speed-up to 87% over never asking, on each link. Beside it stand the final
# accuracy and the time that the 5,000 uploads take, since a learner needs its 50 jobs.
# Every rule has the values that FedASMU was tuned to in ../fastest, so the runs differ in the request alone.
data: {name: fashion-mnist}
partition: {kind: dirichlet, alpha: 0.5, balanced: true}
model: lenet5
train: {epochs: 5, batch_size: 50, clip_norm: 10}
fleet:
  - {name: pis, count: 50, device: raspberry-pi-4, link: {preset: home-us, down: 100 Mbit/s}, slowdown: {uniform: [1, 5]}}
  - {name: jetsons, count: 50, device: jetson-nano, link: {preset: home-us, down: 100 Mbit/s}, slowdown: {uniform: [1, 5]}}
clock: uncertain
server: {concurrency: 10}
algorithms:
  - {name: fedasmu, lr: 0.283, mu_alpha: 9.44, mu_beta: 13.8}
variants:  # LeNet's 247 kB take about 0.02, 1 and 8 s to come down.
  fast: {}
  middling: {fleet.pis.link.down: 1.9 Mbit/s, fleet.jetsons.link.down: 1.9 Mbit/s}
  slow: {fleet.pis.link.down: 0.25 Mbit/s, fleet.jetsons.link.down: 0.25 Mbit/s}
sweep:
  algorithms.fedasmu.request: [never, first, middle, last, learned, timed]
baseline: {algorithms.fedasmu.request: never}
seeds: [0, 1, 2, 3, 4]
evaluate: {uploads: 25}
final_evaluations: 20
target: 0.87  # The times to 80% and 88% are reported too.
stop: {uploads: 5000}

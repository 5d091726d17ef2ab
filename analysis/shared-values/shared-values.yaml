# Each rule of ../asking/tuned.yaml has its own `lr` and `mu_alpha`, so a difference there is not that of asking alone.
# Here all rules share the geometric means of those six values. Each keeps its `mu_beta`, which only a request uses.
# The comparisons are those of ../asking for the speed-up to 87%.
data: {name: fashion-mnist}
partition: {kind: dirichlet, alpha: 0.5, balanced: true}
model: lenet5
train: {epochs: 5, batch_size: 50, clip_norm: 10, lr: 0.192}
fleet:
  - {name: pis, count: 50, device: raspberry-pi-4, link: {preset: home-us, down: 1.9 Mbit/s}, slowdown: {uniform: [1, 5]}}
  - {name: jetsons, count: 50, device: jetson-nano, link: {preset: home-us, down: 1.9 Mbit/s}, slowdown: {uniform: [1, 5]}}
clock: uncertain
server: {concurrency: 10}
algorithms:
  - {name: fedasmu, request: never, label: never, mu_alpha: 10.3}
  - {name: fedasmu, request: first, label: first, mu_alpha: 10.3, mu_beta: 32.4}
  - {name: fedasmu, request: middle, label: middle, mu_alpha: 10.3, mu_beta: 2.25}
  - {name: fedasmu, request: last, label: last, mu_alpha: 10.3, mu_beta: 1.53}
  - {name: fedasmu, request: learned, meta_model_file: ../asking/meta_model.safetensors, label: learned, mu_alpha: 10.3, mu_beta: 2.38}
  - {name: fedasmu, request: timed, label: timed, mu_alpha: 10.3, mu_beta: 7.97}
variants:
  fast: {fleet.pis.link.down: 100 Mbit/s, fleet.jetsons.link.down: 100 Mbit/s}
  middling: {}
  slow: {fleet.pis.link.down: 0.25 Mbit/s, fleet.jetsons.link.down: 0.25 Mbit/s}
  overlapped:  # The slow link, with clients that train on while they wait. It was added after the others had run.
    fleet.pis.link.down: 0.25 Mbit/s
    fleet.jetsons.link.down: 0.25 Mbit/s
    algorithms.first.while_waiting: train
    algorithms.middle.while_waiting: train
    algorithms.last.while_waiting: train
    algorithms.learned.while_waiting: train
    algorithms.timed.while_waiting: train
seeds: [0, 1, 2, 3, 4]
evaluate: {uploads: 15}
target: 0.87
stop: {uploads: 7500, at_target: true}

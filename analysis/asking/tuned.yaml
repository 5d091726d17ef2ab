# When does it pay for a FedASMU client to ask for the server's model in mid-job?
# There are two main comparisons on each link, both of the speed-up to 87%:
# - The learned rule against never asking.
# - The timed rule against the fixed rule with the lowest mean time there. It counts as being as good if its interval
#   lies above 0.9. Failing that, it counts as worse if the interval lies below 1, and otherwise as undecided.
# A client has had few jobs by then. So the same pairs are also compared after 7,500 uploads, when each client has had
# about 75: by their final accuracy, and by the time that those uploads took.
data: {name: fashion-mnist}
partition: {kind: dirichlet, alpha: 0.5, balanced: true}
model: lenet5
train: {epochs: 5, batch_size: 50, clip_norm: 10}
fleet:
  - {name: pis, count: 50, device: raspberry-pi-4, link: {preset: home-us, down: 1.9 Mbit/s}, slowdown: {uniform: [1, 5]}}
  - {name: jetsons, count: 50, device: jetson-nano, link: {preset: home-us, down: 1.9 Mbit/s}, slowdown: {uniform: [1, 5]}}
clock: uncertain
server: {concurrency: 10}
algorithms:
  - {name: fedasmu, request: never, label: never, lr: 0.237, mu_alpha: 8.79}
  - {name: fedasmu, request: first, label: first, lr: 0.198, mu_beta: 32.4, mu_alpha: 11.0}
  - {name: fedasmu, request: middle, label: middle, lr: 0.147, mu_beta: 2.25, mu_alpha: 7.28}
  - {name: fedasmu, request: last, label: last, lr: 0.162, mu_beta: 1.53, mu_alpha: 9.02}
  - {name: fedasmu, request: learned, meta_model_file: ../../analysis/asking/meta_model.safetensors, label: learned, lr: 0.224, mu_beta: 2.38, mu_alpha: 16.7}
  - {name: fedasmu, request: timed, label: timed, lr: 0.198, mu_beta: 7.97, mu_alpha: 11.2}
variants:  # LeNet's 247 kB take about 0.1, 1 and 8 s to come down. The rules are tuned on the middling link.
  fast: {fleet.pis.link.down: 100 Mbit/s, fleet.jetsons.link.down: 100 Mbit/s}
  middling: {}
  slow: {fleet.pis.link.down: 0.25 Mbit/s, fleet.jetsons.link.down: 0.25 Mbit/s}
seeds: [0, 1, 2, 3, 4]
evaluate: {uploads: 15}
final_evaluations: 20
target: 0.87  # The times to 80% and 88% are reported too.
stop: {uploads: 7500}
# Tuned by simfl tune: 16 trials for each algorithm, on the seeds [100, 101].

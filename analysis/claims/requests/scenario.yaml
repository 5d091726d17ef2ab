# When FedASMU's clients should ask for a fresh model, and whether its dynamic weights matter.
# The script sets the tuned learning rate, and pre-trains the meta model on the tuning seed for each downlink.
data: {name: fashion-mnist}
partition: {kind: dirichlet, alpha: 0.5}
model: lenet5
train: {epochs: 1, batch_size: 32}  # The epoch is cut into five parts, so the slots are 1 to 4.
fleet:  # The script runs this at 108 Mbit/s down, as here, and at the 3g preset's 2.91.
  - {count: 60, device: raspberry-pi-4, link: wifi, slowdown: {uniform: [1, 5]}}
  - {count: 40, device: jetson-nano, link: wifi, slowdown: {uniform: [1, 5]}}
server: {concurrency: 10}
algorithms:
  - {name: fedasmu, request: never, label: never}
  - {name: fedasmu, request: learned, label: learned}
  - {name: fedasmu, request: first, label: first}
  - {name: fedasmu, request: middle, label: middle}
  - {name: fedasmu, request: last, label: last}
  - {name: fedasmu, request: random, label: random}
  # The fixed weights are near the dynamic ones' values at version 100 and staleness 9.
  - {name: fedasmu, request: learned, alpha: 0.3, label: fixed alpha}
  - {name: fedasmu, request: learned, beta: 0.07, label: fixed beta}
baseline: learned
seeds: [0, 1, 2, 3]
evaluate: {uploads: 20}
target: 0.70
stop: {uploads: 600}

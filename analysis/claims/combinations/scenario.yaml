# Whether freezing and MOON's loss help FedASMU. The script sets FedASMU's tuned learning rate.
data: {name: fashion-mnist}
partition: {kind: dirichlet, alpha: 0.5}
model: lenet5
train: {epochs: 1, batch_size: 32}
fleet:
  - {count: 45, device: raspberry-pi-4, link: wifi, slowdown: {uniform: [1, 5]}}
  - {count: 15, device: raspberry-pi-3b-plus, link: lte, slowdown: {uniform: [1, 3]}}
  - {count: 40, device: jetson-nano, link: wifi, slowdown: {uniform: [1, 5]}}
server: {concurrency: 10}
algorithms:
  - fedasmu
  - {name: fedasmu, freezing: fedfreeze, label: with FedFreeze}
  - {name: fedasmu, objective: {name: moon, mu: 1}, label: with MOON}
  - {name: fedasmu, freezing: fedfreeze, objective: {name: moon, mu: 1}, label: with both}
seeds: [0, 1, 2, 3, 4]
evaluate: {uploads: 20}
target: 0.70
stop: {uploads: 600}

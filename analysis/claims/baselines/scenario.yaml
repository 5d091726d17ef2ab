# Time to 70% for FedASMU and every baseline. The script tunes each one's learning rate on another seed.
data: {name: fashion-mnist}
partition: {kind: dirichlet, alpha: 0.5}
model: lenet5
train: {epochs: 1, batch_size: 32}
fleet:
  - {count: 45, device: raspberry-pi-4, link: wifi, slowdown: {uniform: [1, 5]}}
  - {count: 15, device: raspberry-pi-3b-plus, link: lte, slowdown: {uniform: [1, 3]}}
  - {count: 40, device: jetson-nano, link: wifi, slowdown: {uniform: [1, 5]}}
server: {concurrency: 10}
algorithms: [fedavg, fedprox, feddyn, moon, port, fedsa, fedbuff, ca2fl, fadas, fedasync, aso-fed, fedasmu]
seeds: [0, 1, 2, 3, 4]
evaluate: {uploads: 10}
target: 0.70
stop: {uploads: 1200, at_target: true}

# FedAvg, FedAsync and FedBuff on a Pi and Jetson fleet, in under a minute
data: {name: fashion-mnist-small}
partition: {kind: dirichlet, alpha: 1.0}
model: lenet5
train: {epochs: 1, batch_size: 32, lr: 0.05}
networks: {lab: wifi-2.4ghz}  # One access point, which the Nanos share.
fleet:
  - count: 16
    device: raspberry-pi-4
    link: lte-driving
    slowdown: {uniform: [1, 5]}
  - count: 8
    device: jetson-nano
    link: {preset: wifi, network: lab}
    slowdown: {uniform: [1, 2]}
server: {concurrency: 8}
algorithms:
  - fedavg
  - fedasync
  - {name: fedbuff, buffer: 4}
evaluate: {every: 5 s}
target: 0.70
stop: {time: 15 min, at_target: true}

# FedAvg, FedAsync and FedBuff on a Pi and Jetson fleet, in under a minute
data: {name: fashion-mnist-small}
partition: {kind: dirichlet, alpha: 1.0}
model: lenet5
train: {epochs: 1, batch_size: 32, lr: 0.05}
fleet:
  - count: 16
    device: raspberry-pi-4
    link: {up: 2 Mbit/s, down: 10 Mbit/s, latency: 40 ms}
    slowdown: {uniform: [1, 5]}
  - count: 8
    device: jetson-nano
    link: {up: 20 Mbit/s, down: 40 Mbit/s, latency: 10 ms}
    slowdown: {uniform: [1, 2]}
server: {concurrency: 8}
algorithms:
  - fedavg
  - fedasync
  - {name: fedbuff, buffer: 4}
evaluate: {every: 2 s}
target: 0.70
stop: {time: 5 min, at_target: true}

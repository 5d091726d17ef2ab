# What each staleness threshold does to the time to 70%, and to two classes that only slow clients hold
data: {name: fashion-mnist}
partition: {kind: dirichlet, alpha: 0.5, exclusive: {field: [8, 9]}}  # Bags and ankle boots.
model: lenet5
train: {epochs: 1, batch_size: 32, lr: 0.05}
fleet:
  - {name: homes, count: 45, device: raspberry-pi-4, link: home-us, slowdown: {uniform: [1, 5]}}
  - {name: field, count: 15, device: raspberry-pi-3b-plus, link: lte-driving, slowdown: {uniform: [1, 3]}}
  - {name: jetsons, count: 40, device: jetson-nano, link: home-us, slowdown: {uniform: [1, 5]}}
server: {concurrency: 10}
algorithms: [fedavg, fedasync, fedbuff]  # Each with its defaults; none is tuned.
sweep:
  server.max_staleness: [2, 4, 8, 16, null]
  server.on_stale: [drop, wait, interrupt]
seeds: [0, 1, 2, 3, 4]
evaluate: {every: 10 s}
target: 0.70
stop: {time: 10 min}  # The same for all, so that the final scores can be compared.

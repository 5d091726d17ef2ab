data: {path: table.csv}
model: network.py:make
train: {batch_size: 10, lr: 0.3}
fleet:
  - {count: 3, device: raspberry-pi-4, link: wifi, jitter: 0.2}
  - {count: 1, device: raspberry-pi-3b-plus, link: {up: 1 Mbit/s, down: 4 Mbit/s, latency: 12 ms}}
server: {concurrency: 4}
algorithms: [fedavg, {name: fedbuff, buffer: 2, label: K=2}]
sweep:
  server.max_staleness: [1, null]
seeds: [1, 2]
evaluate: {uploads: 2}
target: 0.65
stop: {uploads: 32}

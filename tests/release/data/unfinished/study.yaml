data: {path: table.csv}
model: network.py:make
train: {batch_size: 10}
fleet:
  - {count: 3, device: raspberry-pi-4, link: wifi}
  - {count: 1, device: raspberry-pi-3b-plus, link: lte}
server: {concurrency: 3}
algorithms: [fedavg, fedasync]
evaluate: {uploads: 15}
target: 0.7
stop: {uploads: 60}

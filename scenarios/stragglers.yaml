# Deadlines, Oort, buffering and top-k against stragglers on LTE, in about a minute
data: {name: fashion-mnist-small}
partition: {kind: dirichlet, alpha: 1.0, balanced: true}
model: lenet5
train: {steps: 20, batch_size: 32, lr: 0.05}
fleet:
  - {name: pi-4, count: 36, device: raspberry-pi-4, link: lte-driving, slowdown: {uniform: [1, 5]}}
  - {name: pi-3, count: 12, device: raspberry-pi-3b-plus, link: lte-driving, slowdown: {uniform: [1, 5]}}
server: {concurrency: 8}
algorithms:
  - {name: fedavg, label: FedAvg}
  - {name: fedavg, deadline: 7 s, over_select: 1.3, label: FedAvg + deadline}  # In a plan, three jobs in four take less.
  - {name: fedavg, deadline: 7 s, over_select: 1.3, selection: oort, label: Oort + deadline}
  - {name: fedbuff, buffer: 4}
  - {name: fedbuff, buffer: 4, upload: {name: topk, share: 0.05}, label: FedBuff + top-k}
seeds: [0, 1, 2, 3, 4]
evaluate: {every: 5 s}
target: 0.70
stop: {time: 30 min, at_target: true}

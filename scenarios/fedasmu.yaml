# FedASMU with LeNet on Fashion-MNIST for 5,000 uploads, as in a public reproduction of the paper
# (github.com/minchang-KIm/nvflare-fedasmu-reproduction).
data: {name: fashion-mnist}
partition: {kind: dirichlet, alpha: 0.5, balanced: true}
model: lenet5
train: {epochs: 5, batch_size: 50, lr: 0.005, lr_decay: {factor: 0.9998, per: upload}}
fleet:  # The slowest device takes five times as long as the fastest, and the mean job about 150 s.
  - count: 100
    device: {seconds_per_sample: 0.0167}
    slowdown: {uniform: [1, 5]}
    link: home-us  # The link and the overhead are our choices.
    overhead: light
server: {concurrency: 10, max_staleness: 98}  # The paper's tau of 99 counts a fresh update as 1.
algorithms:
  - {name: fedasmu, trigger_every: 10 s, mu_alpha: 10, mu_beta: 10}
evaluate: {uploads: 50}
target: 0.70
stop: {uploads: 5000}

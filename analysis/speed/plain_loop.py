"""FedAvg as one would write it in plain PyTorch. Prints the final accuracy."""

import torch

from analysis.speed.job import COHORT, LR, TEST_EVERY_ROUNDS, start_peer, test_batch_size

job, model, shards, (test_inputs, test_labels) = start_peer()
optimiser = torch.optim.SGD(model.parameters(), lr=LR)
for finished_rounds in range(1, job.rounds + 1):
    start = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    total = {name: torch.zeros_like(tensor) for name, tensor in start.items()}
    model.train()
    for client in torch.randperm(job.clients)[:COHORT]:
        model.load_state_dict(start)
        inputs, labels = shards[client]
        for batch in torch.randperm(len(labels)).split(job.batch_size):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs[batch]), labels[batch]).backward()
            optimiser.step()
        for name, tensor in model.state_dict().items():
            total[name] += tensor
    model.load_state_dict({name: tensor / COHORT for name, tensor in total.items()})
    if finished_rounds % TEST_EVERY_ROUNDS == 0 or finished_rounds == job.rounds:
        model.eval()
        with torch.no_grad():
            answers = torch.cat([model(batch).argmax(1) for batch in test_inputs.split(test_batch_size(job))])
        accuracy = float((answers == test_labels).float().mean())
print(accuracy)

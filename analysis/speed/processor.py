"""What one core of this machine can do, on which the ratios between the tools depend. Prints JSON."""

import json
from timeit import repeat

import torch

SIDE = 512

torch.set_num_threads(1)
matrix = torch.randn(SIDE, SIDE)
best_s = min(repeat(lambda: matrix @ matrix, number=1, repeat=50))
print(
    json.dumps({"vectors": torch.backends.cpu.get_cpu_capability(), "gflop_per_s": round(2 * SIDE**3 / best_s / 1e9)})
)

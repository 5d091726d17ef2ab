"""One-by-one distillation (O2D), in closed form.

With a 1 appended to each feature e, F_j as client j's generator, and C_j as the mean of e e^T over its features:

    F_i = (sum_(j != i) F_j C_j + lambda F_i) (sum_(j != i) C_j + lambda I)^-1
"""

import torch
from torch import Tensor

from simfl.parts import Tensors

WEIGHT, BIAS = "generator.weight", "generator.bias"


def lesson(generator: Tensors, features: Tensors) -> Tensors:
    """What one upload teaches the others: F C and C."""
    extended = torch.nn.functional.pad(features["rows"].double(), (0, 1), value=1.0)
    moments = extended.T @ extended / len(extended)
    return {"outputs": _matrix(generator) @ moments, "moments": moments}


def distil(own: Tensors, lessons: list[Tensors], closeness: float) -> Tensors:
    matrix = _matrix(own)
    identity = torch.eye(matrix.shape[1], dtype=matrix.dtype, device=matrix.device)
    outputs = sum((each["outputs"] for each in lessons), closeness * matrix)
    moments = sum((each["moments"] for each in lessons), closeness * identity)
    solved = torch.linalg.solve(moments, outputs, left=False).float()
    return {WEIGHT: solved[:, :-1].contiguous(), BIAS: solved[:, -1].contiguous()}


def _matrix(generator: Tensors) -> Tensor:
    return torch.column_stack([generator[WEIGHT], generator[BIAS]]).double()

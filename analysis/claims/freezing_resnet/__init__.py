"""The freezing study, shorter, with ResNet12 on the CIFAR-10 subset."""

from analysis.claims import freezing
from analysis.claims.bench import Bench


def main(bench: Bench) -> None:
    freezing.main(bench, paper_speedup=1.09)  # For ResNet12 on CIFAR-100, by a summary of the paper.

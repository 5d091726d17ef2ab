"""Run a study, and write its table and figure into its folder: python -m analysis.claims baselines"""

import argparse
from importlib import import_module
from pathlib import Path

from analysis.claims.bench import Bench

STUDIES = sorted(scenario.parent.name for scenario in Path(__file__).parent.glob("*/scenario.yaml"))

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("study", choices=STUDIES)
parser.add_argument("--out", type=Path, default=Path("results/claims"), help="where the raw runs go")
parser.add_argument("--data", type=Path, help="the .npz, for the studies on a subset of CIFAR")
options = parser.parse_args()
import_module(f"analysis.claims.{options.study}").main(Bench(options.study, options.out.resolve(), options.data))

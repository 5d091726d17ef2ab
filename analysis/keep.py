"""Copy a study's published files from results/STUDY to its folder here: python -m analysis.keep stragglers"""

import argparse
import shutil
from pathlib import Path

KEPT = {
    "fastest": ["figures/speedup.png", "figures/differences.csv", "figures/differences.png"],
    "twenty-boards": ["figures/speedup.png"],
    "threshold": [
        "time_to_target.png",
        "figures/final_scores.png",
        "figures/class_recall.png",
        "figures/differences.csv",
        "figures/group_shares.csv",
    ],
    "interrupt": ["figures/differences.csv"],
    "asking/fast": ["figures/differences.csv"],
    "asking/middling": ["figures/differences.csv"],
    "asking/slow": ["figures/speedup.png", "figures/differences.csv"],
    "shared-values": ["figures/speedup.png"],
    "freezing": ["time_split.csv", "figures/speedup.png", "figures/differences.csv"],
    "freezing-resnet/tuned": ["figures/differences.csv"],
    "freezing-resnet/defaults": ["frozen_layers.png", "figures/differences.csv"],
    "continual/tuned": ["figures/differences.csv", "figures/differences.png"],
    "continual/ablations": ["figures/differences.csv", "figures/differences.png"],
    "stragglers": ["time_split.csv", "time_to_accuracy.png", "figures/speedup.png"],
    "fedasmu": ["time_to_accuracy.csv", "time_to_accuracy.png", "requests.png"],
}
"""What each study keeps beside its summary and its table of runs."""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("study", choices=KEPT)
study = parser.parse_args().study
for file in ["summary.md", "summary.csv", "runs.csv", *KEPT[study]]:
    shutil.copy(Path("results", study, file), Path(__file__).parent / study)

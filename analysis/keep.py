"""Copy a study's published files from results/STUDY to its folder here: python -m analysis.keep stragglers"""

import argparse
import shutil
from pathlib import Path

TABLES = ["summary.md", "summary.csv", "runs.csv"]
KEPT = {
    "fastest": [*TABLES, "figures/speedup.png", "figures/differences.csv", "figures/differences.png"],
    "twenty-boards": [*TABLES, "figures/speedup.png"],
    "threshold": [
        *TABLES,
        "time_to_target.png",
        "figures/final_scores.png",
        "figures/class_recall.png",
        "figures/differences.csv",
        "figures/group_shares.csv",
    ],
    "interrupt": [*TABLES, "figures/differences.csv"],
    "asking/fast": [*TABLES, "figures/differences.csv"],
    "asking/middling": [*TABLES, "figures/differences.csv"],
    "asking/slow": [*TABLES, "figures/speedup.png", "figures/differences.csv"],
    "shared-values": [*TABLES, "figures/speedup.png"],
    "freezing": [*TABLES, "time_split.csv", "figures/speedup.png", "figures/differences.csv"],
    "freezing-resnet/tuned": [*TABLES, "figures/differences.csv"],
    "freezing-resnet/defaults": [*TABLES, "frozen_layers.png", "figures/differences.csv", "figures/differences.png"],
    "continual/tuned": [*TABLES, "figures/differences.csv"],
    "continual/ablations": [*TABLES, "figures/differences.csv", "figures/differences.png"],
    "continual/both": ["figures/differences.png"],
    "moon": [*TABLES, "time_to_accuracy.png", "figures/differences.csv", "figures/differences.png"],
    "stragglers": [*TABLES, "time_split.csv", "time_to_accuracy.png", "figures/speedup.png"],
    "fedasmu": [*TABLES, "time_to_accuracy.csv", "time_to_accuracy.png", "requests.png"],
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("study", choices=KEPT)
study = parser.parse_args().study
for file in KEPT[study]:
    shutil.copy(Path("results", study, file), Path(__file__).parent / study)

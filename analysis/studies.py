"""Run a shipped study, and keep its table and figures here: python -m analysis.studies staleness"""

import argparse
import shutil
from pathlib import Path

import simfl

KEPT = {
    "staleness": [
        "summary.csv",
        "summary.md",
        "time_to_target.png",
        "figures/final_scores.png",
        "figures/class_recall.png",
    ],
    "stragglers": ["summary.csv", "summary.md", "time_split.csv", "time_to_accuracy.png", "figures/speedup.png"],
    "fedasmu": ["summary.csv", "time_to_accuracy.csv", "time_to_accuracy.png", "requests.png"],
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("study", choices=KEPT)
parser.add_argument("--out", help="the result folder; by default results/STUDY")
options = parser.parse_args()

results = simfl.run(options.study, out=options.out)
kept = Path(__file__).with_name(options.study)
kept.mkdir(exist_ok=True)
for pattern in KEPT[options.study]:
    for file in results.folder.glob(pattern):
        shutil.copyfile(file, kept / file.name)
print(results.summary[[*results.setting_keys, "reached", "time_to_target_s", "final_accuracy"]].to_string(index=False))
print(f"Mean of the last five evaluations of the last run: {results.curves['accuracy'].tail(5).mean():.4f}")

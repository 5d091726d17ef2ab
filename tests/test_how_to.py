"""The two how-to pages, from their one file to their answer. Which setting wins may differ between processors."""

import re

import pandas as pd

from tests.pages import run_commands, save_files


def test_which_staleness_threshold(tmp_path):
    assert len(save_files("which-threshold.md", tmp_path)) == 1
    printed = run_commands("which-threshold.md", tmp_path)
    summary = pd.read_csv(tmp_path / "results/threshold/summary.csv", dtype={"server.max_staleness": str})
    best = summary.loc[summary["time_to_target_s"].idxmin()]
    name = f"FedAsync (threshold {best['server.max_staleness']}, {best['server.on_stale']})"
    assert f"{name} is the fastest to 65% accuracy" in printed
    assert f"It is {best['speedup']:.2f} times as fast as the baseline, FedAsync (no threshold)." in printed
    assert re.search(r"But .* loses classes of the group field", printed)
    assert (tmp_path / "results/threshold/figures/final_scores.pdf").exists()


def test_faster_boards_a_better_link_freezing_or_compression(tmp_path):
    assert len(save_files("what-to-buy.md", tmp_path)) == 1
    printed = run_commands("what-to-buy.md", tmp_path)
    gains = pd.read_csv(tmp_path / "results/upgrade-plan/sensitivity.csv").set_index("resource")["gain"]
    assert gains["compute"] > gains["up"] > gains["down"] > 1
    assert "The bottleneck of FedBuff is the compute of field." in printed
    summary = pd.read_csv(tmp_path / "results/upgrade/summary.csv").set_index("variant")
    assert f"FedBuff ({summary['time_to_target_s'].idxmin()}) is the fastest to 65% accuracy" in printed
    assert "times as fast as the baseline, FedBuff (today)." in printed
    assert summary["bytes_to_target"].idxmin() == "compression"

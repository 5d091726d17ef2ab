"""Result folders written by hand, with no simulation behind them."""

import pandas as pd

from simfl.files import write_json
from simfl.results.folder import Index, RunEntry


def job(client=0, start_s=0.0, end_s=1.0, staleness=0, outcome="applied", device="pi", **others):
    span_s = end_s - start_s
    return {
        "client": client,
        "device": device,
        "start_s": start_s,
        "downloaded_s": start_s + 0.1 * span_s,
        "trained_s": start_s + 0.8 * span_s,
        "end_s": end_s,
        "staleness": staleness,
        "outcome": outcome,
        "bytes_down": 100,
        "bytes_up": 50,
        "energy_j": 2.0,
        "failure": None,
        "held_s": 0.0,
    } | others


def run(algorithm="a", seed=0, reach_s=10, point=None, curve=None, jobs=None, **outcome):
    """A run that stays above the target of 70% from `reach_s` on, or for None never gets there."""
    rising = {0: 0.1, reach_s: 0.7, reach_s + 1: 0.8, reach_s + 2: 0.8} if reach_s else {0: 0.1, 100: 0.5}
    return algorithm, seed, point or {}, curve or rising, jobs or [job()], outcome


def write_folder(folder, runs, kind="run", baseline=None, target=0.7):
    entries = []
    for number, (algorithm, seed, point, curve, jobs, outcome) in enumerate(runs):
        entries.append(RunEntry(algorithm, point, seed, target, f"{kind}s/{number}", {"pi": "fitted"}))
        path = folder / entries[-1].path
        path.mkdir(parents=True, exist_ok=True)
        if outcome.get("status") != "failed":
            updates = pd.DataFrame(jobs)
            updates.to_csv(path / "updates.csv", index=False)
            (path / "labels.csv").write_text("client,label,samples\n0,0,5\n0,1,1\n1,1,7\n")
            if kind == "run":
                scores = pd.DataFrame(curve.items(), columns=["time_s", "accuracy"])
                worst = {"worst_class_recall": min(outcome["recalls"])} if "recalls" in outcome else {}
                scores.assign(version=outcome.get("versions", 1), **worst).to_csv(path / "curve.csv", index=False)
            if "recalls" in outcome:
                rows = [(at, at, *each, 1) for at in curve for each in enumerate(outcome["recalls"])]
                pd.DataFrame(rows, columns=["time_s", "version", "class", "recall", "precision"]).to_csv(
                    path / "classes.csv"
                )
            if "tasks" in outcome:
                scores = {"time_s": [1, 2, 2], "client": 0, "after_task": [1, 2, 2], "task": [1, 1, 2]}
                pd.DataFrame(scores | {"accuracy_known": 0.9, "accuracy_unknown": 0.5}).to_csv(path / "tasks.csv")
            totals = {name: int((updates.outcome == name).sum()) for name in ("applied", "dropped", "failed")}
            totals |= {name: int(updates[name].sum()) for name in ("bytes_down", "bytes_up")}
            outcome = {"status": "done", "end_s": max(curve), "versions": 1, "family": algorithm} | totals | outcome
        write_json(path / "run.json", outcome)
    Index(kind, entries, baseline).write(folder)
    return folder

import json
import re

import pandas as pd
import torch
from ruamel.yaml import YAML
from sklearn.metrics import top_k_accuracy_score

import simfl
from simfl.scenario.opening import open_scenario
from tests.pages import DOCS, run_commands, save_files


def test_the_tutorial_gets_to_its_figure(tmp_path):
    files = save_files("tutorial.md", tmp_path)
    run_commands("tutorial.md", tmp_path)
    results = tmp_path / "results/machines"
    runs = pd.read_csv(results / "runs.csv").set_index(["algorithm", "seed"])
    updates = pd.read_csv(results / runs.loc[("HalfLife", 0), "path"] / "updates.csv").dropna(subset="weight")
    assert (updates["weight"] - 0.6 * 0.5 ** (updates["staleness"] / 6)).abs().max() < 1e-12
    assert runs.loc["HalfLife", "time_to_target_s"].notna().all()
    assert (results / "time_to_accuracy.png").stat().st_size > 10_000
    assert len(files["rule.py"].splitlines()) <= 25


def test_the_parts_in_the_manual_compose_and_run_on_workers(simulate, workers, tmp_path):
    save_files("extending.md", tmp_path)
    [entry] = open_scenario(tmp_path / "parts.yaml", {}).content["algorithms"]
    entry = json.loads(json.dumps(entry).replace("parts.py", str(tmp_path / "parts.py")))
    run = simulate(algorithms=[entry], model="mlp")
    assert run.files == simulate(algorithms=[entry], model="mlp", pool=workers).files
    assert set(run.arrived["samples"]) == {20}
    assert set(run.arrived["bytes_up"]) == {4 * (201 * 200 + 201 * 2)}


def test_the_manuals_own_metric_and_its_lines_for_a_trained_model_run(scenario, pictures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_files("metrics.md", tmp_path)
    keys = YAML(typ="safe").load(
        re.search(r"```yaml\n(metrics:.*?)```", (DOCS / "metrics.md").read_text(), re.DOTALL)[1]
    )
    results, data = simfl.run(scenario(data=str(pictures), model="lenet5", **keys), jobs=1), simfl.load_data(pictures)
    names = {"results": results, "samples": data.x_test}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (DOCS / "models.md").read_text(), re.DOTALL)), names)
    scores = names["exported"](torch.as_tensor(data.x_test)).detach().numpy()
    assert results.runs["final_top_two"][0] == top_k_accuracy_score(data.y_test, scores)
    assert results.runs["final_accuracy"][0] == (names["answers"].numpy() == data.y_test).mean()

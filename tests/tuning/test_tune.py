"""`simfl tune`, through the command."""

import json
import math
import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import simfl
from simfl.reading.yaml import parse_yaml
from simfl.runner.expand import expand
from simfl.runner.options import Options
from simfl.runner.progress import Progress
from simfl.scenario.opening import open_scenario
from simfl.tuning.entrant import Trial
from simfl.tuning.judging import Verdict
from simfl.tuning.tuner import Tuner
from tests.pages import DOCS
from tests.release.support import output_of
from tests.support import InterruptAfter, files_of, tiny

SPACE = {
    "train.lr": {"log": [0.0003, 0.3]},
    "server.max_staleness": [0, 2, None],
    "algorithms.fedasync.alpha": {"uniform": [0.1, 0.9]},
    "algorithms.fedbuff.buffer": {"uniform": [1, 3]},
}


@pytest.fixture(scope="module")
def study(scenario, table):
    base = scenario(algorithms=["fedasync", {"name": "fedbuff", "lr": 9}], target=0.85, stop={"uploads": 30})
    base["data"] = {"path": str(table), "validation_share": 0.25}
    return lambda tune=None, **changes: base | {"tune": {"trials": 8, "space": SPACE} | (tune or {})} | changes


def tune(study, folder, *flags):
    folder.mkdir(exist_ok=True)
    (folder / "study.yaml").write_text(json.dumps(study))
    return output_of("tune", folder / "study.yaml", "-o", folder / "out", *(flags or ["-j", 1]))


def trials_of(folder):
    return pd.read_csv(folder / "out/trials.csv")


def tuned_runs(folder):
    return expand(open_scenario(folder / "out/tuned.yaml", {}))


@pytest.fixture(scope="module")
def tuned(study, tmp_path_factory):
    tune(study(), folder := tmp_path_factory.mktemp("tuned"))
    return folder


def test_the_command_that_it_suggests_runs_the_study_into_a_folder_of_its_own(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = tune(study({"trials": 1}), tmp_path / "my trials")
    output_of(*shlex.split(printed.split("Now: simfl")[1]), "-j", 1)
    assert list(simfl.load("results/study").runs["status"]) == ["done"] * 2


def test_each_algorithm_gets_as_many_trials_of_its_own_keys_and_the_best_is_written(tuned):
    trials = trials_of(tuned)
    assert list(trials.groupby("algorithm")["trial"].agg(list)) == [list(range(8))] * 2
    assert list(trials["algorithms.fedasync.alpha"].notna()) == [True] * 8 + [False] * 8
    assert set(trials["algorithms.fedbuff.buffer"][8:]) == {1, 2, 3}
    assert list(trials["train.lr"][:6]) == list(trials["train.lr"][8:14])
    for run, best in zip(tuned_runs(tuned), trials[trials["best"]].to_dict("records"), strict=True):
        assert best["score"] == trials.query("algorithm == @run.label")["score"].min()
        assert (run.seed, run.scenario.train.lr, run.scenario.target.metric) == (0, best["train.lr"], "accuracy")
        assert run.scenario.server.max_staleness == (None if pd.isna(bound := best["server.max_staleness"]) else bound)
    assert run.algorithm.rule.buffer == best["algorithms.fedbuff.buffer"]


def test_a_score_is_the_time_to_the_target_on_validation_data_and_another_seed(tuned, tmp_path):
    curves = simfl.run(tuned / "out/tuned.yaml", tmp_path, jobs=1, overrides={"seeds": [100]}).curves
    expected_s = curves.query("validation_accuracy >= 0.85").groupby("algorithm")["time_s"].min()
    assert list(trials_of(tuned).query("best")["score"]) == approx(list(expected_s))


@pytest.mark.parametrize("goal", ["time", "final"])
def test_shuffling_the_test_labels_changes_no_trial(study, table, tmp_path, goal):
    arrays = dict(np.load(table))
    for name, labels in [
        ("given", arrays["y_test"]),
        ("shuffled", np.random.default_rng(0).permutation(arrays["y_test"])),
    ]:
        np.savez(tmp_path / f"{name}.npz", **arrays | {"y_test": labels})
        space = SPACE | {"train.lr": {"log": [0.001, 1e5]}}  # At such rates the test loss depends on the labels.
        tune(study({"goal": goal, "space": space}, data=str(tmp_path / f"{name}.npz")), tmp_path / name)
    assert (tmp_path / "given/out/trials.csv").read_bytes() == (tmp_path / "shuffled/out/trials.csv").read_bytes()
    assert trials_of(tmp_path / "given")["score"].nunique() > 2


def test_it_repeats_on_other_cores_and_after_an_interrupt_and_can_be_extended(study, tuned, tmp_path):
    (tmp_path / "study.yaml").write_text(json.dumps(study()))
    with pytest.raises(KeyboardInterrupt):
        Tuner(open_scenario(tmp_path / "study.yaml", {}), tmp_path / "out", Options(1, 0), InterruptAfter(300)).run()
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/trials/*/run.json")}
    tune(study(), tmp_path, "-j", 2)
    assert files_of(tmp_path / "out") == files_of(tuned / "out")
    tune(study({"trials": 9}), tmp_path)
    pd.testing.assert_frame_equal(
        trials_of(tmp_path).query("trial < 8").drop(columns="best").reset_index(drop=True),
        trials_of(tuned).drop(columns="best"),
    )
    assert finished and all(path.stat().st_mtime_ns == time_ns for path, time_ns in finished.items())


@pytest.mark.parametrize(("goal", "worst"), [("time", math.inf), ("final", -math.inf)])
def test_a_trial_that_misses_or_diverges_is_bad_and_not_absent(study, tmp_path, goal, worst):
    tune(
        study({"goal": goal, "trials": 3, "space": {"train.lr": [0, 0.1, 1e30]}}, algorithms=["fedavg"], model="mlp"),
        tmp_path,
    )
    trials = trials_of(tmp_path).sort_values("train.lr")
    assert list(trials["status"]) == ["missed" if goal == "time" else "done", "done", "diverged"]
    assert list(trials["best"]) == [False, True, False]
    assert trials["score"].iloc[2] == worst


def test_values_that_do_not_go_together_make_a_bad_trial(study, tmp_path):
    space = {"train.optimizer": ["sgd", "adam"], "train.momentum": [0, 0.5]}
    tune(study({"trials": 4, "space": space}, algorithms=["fedavg"]), tmp_path)
    refused = trials_of(tmp_path).query("status == 'refused'")
    assert refused[list(space)].to_numpy().tolist() == [["adam", 0.5]]


@pytest.mark.parametrize(("ends", "edge"), [([1e-4, 1e-2], "upper"), ([1e-3, 3e3], None)])
def test_it_warns_of_a_best_value_at_the_edge(study, tmp_path, ends, edge):
    target = {"metric": "loss", "value": 0.1}
    printed = tune(
        study({"goal": "final", "space": {"train.lr": {"log": ends}}}, algorithms=["fedavg"], target=target), tmp_path
    )
    assert re.findall(r"The best train.lr for fedavg, .* is at the (\w+) edge", printed) == [edge] * bool(edge)


@pytest.mark.parametrize(("bad_lr", "is_warned"), [(0.19, True), (0.2, False), (0.09, False), ({0: 0.19}, False)])
def test_it_warns_of_a_best_rate_just_below_one_that_diverged(study, tmp_path, bad_lr, is_warned):
    verdicts = [(0.1, Verdict("done", 5, 0.9, (0, 5))), (bad_lr, Verdict("diverged", math.inf))]
    document = open_scenario(study({"space": {"train.lr": [0.1, bad_lr]}}, algorithms=["fedavg"]), {})
    [entrant] = Tuner(document, tmp_path, Options(), Progress()).entrants
    for number, (lr, verdict) in enumerate(verdicts):
        entrant.trials.append(Trial(number, {"train.lr": number}, {"train.lr": lr}, verdict, False))
    warning = f"The best train.lr for fedavg is 0.1, but a trial at {bad_lr} diverged."
    assert [doubt.startswith(warning) for doubt in entrant.doubts()] == [True] * is_warned


def test_any_key_is_tuned_for_each_algorithm_alone_and_the_study_stays(study, tmp_path):
    shutil.copy(tiny("linear").partition(":")[0], tmp_path / "nets.py")
    space = {"model": ["nets.py:linear", "mlp"], "train.momentum": {"uniform": [0, 0.9]}, "train.lr": [0.1]}
    space["algorithms.fedavgm.deadline"] = {"uniform": ["3 s", "1 min"]}
    rest = {
        "sweep": {"train.lr": [0.1, 0.2], "server.concurrency": [2, 3]},
        "variants": {"a": {}, "b": {"fleet.0.jitter": 0.1}},
    }
    tune(study({"trials": 3, "space": space}, algorithms=["fedavgm", "fedasync"], **rest), tmp_path)
    best, runs = trials_of(tmp_path).query("best").set_index("algorithm"), tuned_runs(tmp_path)
    assert len(runs) == 2 * 2 * 2
    for run in runs:
        assert run.scenario.model.name.endswith(best["model"][run.label])
        assert run.scenario.train.momentum == best["train.momentum"][run.label]
    assert f"{runs[0].algorithm.cutoff.deadline_s:g} s" == best["algorithms.fedavgm.deadline"]["fedavgm"]


def test_the_manuals_example_is_valid(study, tmp_path):
    keys = parse_yaml(re.search(r"```yaml\n(.*?)```", (DOCS / "tuning.md").read_text(), re.DOTALL)[1], "page").content
    tuner = Tuner(open_scenario(study() | keys, {}), tmp_path, Options(), Progress())
    assert [len(entrant.axes) for entrant in tuner.entrants] == [3, 3, 3]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seeds": [0]}, "seed 0 is also among the seeds that are reported"),
        ({"stop": {"uploads": 5, "at_target": True}}, "the goal decides whether trials stop"),
        ({"space": {"train.rate": [1]}}, "unknown fedasync setting 'rate'"),
        ({"space": {"algorithms.fedasnyc.alpha": [0.1]}}, "Did you mean 'fedasync'"),
        ({"space": {"train.momentum": {"uniform": [0, 2]}}}, "should be less than 1"),
        ({"space": {"train.lr": {"log": [0, 1]}}}, "both ends must be above 0"),
        ({"space": {"train.lr": {"log": [1, 0.1]}}}, "write the smaller end first"),
        ({"space": {"train.lr": 0.1}}, "give a list"),
        ({"space": {"seeds": [[1]]}}, "seeds cannot be tuned"),
        ({"trials": 10**6}, "less than or equal to 1000"),
    ],
)
def test_slips_are_refused_before_any_trial(study, tmp_path, keys, message):
    with pytest.raises(simfl.InputError, match=re.escape(message)):
        Tuner(open_scenario(study(keys), {}), tmp_path / "out", Options(), Progress())
    assert not (tmp_path / "out").exists()


def test_a_variant_that_tuning_would_undo_is_refused_at_once(study, tmp_path):
    clashing = study(variants={"tight": {"server.max_staleness": 1}})
    with pytest.raises(simfl.InputError, match=r"with the tuned values in place: .* sets its own server.max_staleness"):
        Tuner(open_scenario(clashing, {}), tmp_path, Options(), Progress())


def test_no_sweep_is_left_to_replace_a_tuned_value(study, tmp_path):
    tune(study({"trials": 1, "space": {"train.lr": [0.2]}}, sweep={"algorithms.fedbuff.lr": [0.01, 0.1]}), tmp_path)
    assert [run.scenario.train.lr for run in tuned_runs(tmp_path)] == [0.2, 0.2]


def test_another_persons_files_are_not_replaced(study, tmp_path):
    (tmp_path / "tuned.yaml").write_text("precious")
    with pytest.raises(simfl.InputError, match="did not write there"):
        Tuner(open_scenario(study(), {}), tmp_path, Options(), Progress()).run()


def test_the_trials_may_have_limits_of_their_own(study, tmp_path):
    tune(study({"trials": 1, "goal": "final", "stop": {"versions": 2}}, algorithms=["fedasync", "fedbuff"]), tmp_path)
    outcomes = [json.loads(path.read_text()) for path in tmp_path.glob("out/trials/*/run.json")]
    assert [outcome["versions"] for outcome in outcomes] == [2, 2]
    assert {(run.scenario.stop.uploads, run.scenario.stop.versions) for run in tuned_runs(tmp_path)} == {(30, None)}


def test_a_final_score_is_taken_as_the_study_takes_it(study, tmp_path):
    keys = {"algorithms": ["fedasync", "fedbuff"], "final_evaluations": 5, "target": {"metric": "loss", "value": 0.1}}
    tune(study({"trials": 1, "goal": "final"}, **keys), tmp_path)
    curve = pd.read_csv(next(tmp_path.glob("out/trials/fedasync*/curve.csv")))
    # Each upload is a point of the grid. The last two come at one instant, and so share an evaluation.
    losses = curve.set_index("uploads")["validation_loss"][[26, 27, 28, 30, 30]]
    assert trials_of(tmp_path)["score"][0] == approx(sum(losses) / 5)

"""The words at the top of a report follow from its numbers."""

import pytest

import simfl
from simfl.report.answer import answer
from simfl.report.view import View
from simfl.results.reading import load_results
from tests.results.made_up import job, run, write_folder
from tests.results.test_tables import CRASH, seeds


@pytest.fixture
def words(tmp_path):
    return lambda runs, **options: " ".join(answer(View(load_results(write_folder(tmp_path, runs, **options)))))


def test_a_clear_lead_a_close_rival_and_one_that_never_arrives(words):
    runs = [
        *seeds("fedavg", 40, 44, 36),
        *seeds("fedbuff", 20, 20, 20),
        *seeds("moon", 10, 30, 35),
        *seeds("port", 5, 5, None),
    ]
    text = words(runs)
    assert "FedBuff is the fastest to 70% accuracy, in 20 s, as a mean of 3 seeds." in text
    # The ratios 2, 2.2 and 1.8 have logarithms of mean 0.6898 and deviation 0.1004, and t is 4.303.
    assert "1.99 times as fast as the baseline, FedAvg. The 95% interval, 1.55 to 2.56, supports that lead." in text
    assert "The seeds cannot tell it from MOON. Port missed the target in some or all seeds." in text
    assert "costs FedBuff 150 B of traffic and 2 J in the boards at work, against 150 B and 2 J for FedAvg." in text


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([*seeds("a", 30, 20), *seeds("b", 10, 25)], "does not lie above 1, so these seeds do not show a lead"),
        ([*seeds("a", 10), *seeds("b", 30)], "3.00 times as fast as the next best, b. One seed gives no interval"),
        ([*seeds("a", 10, 20), *seeds("b", 10, 20)], "a and b tie as the fastest"),
        ([*seeds("a", 10, None), *seeds("b", 30, 30)], "its lead over the baseline, a, which got there in only 1 of 2"),
        (
            [*seeds("a", None, None), *seeds("b", 30, None)],
            "No setting reaches 70% accuracy in every seed. b does so in 1",
        ),
        (seeds("a", None), "No run reaches 70% accuracy. a ends at 50.0%."),
        (seeds("a", 10), "a reaches 70% accuracy in 10 s."),
        ([run("a", **CRASH), run("b")], "Runs of a failed or are unfinished"),
        ([*seeds("a", 10, 30), *seeds("b", 30, 10)], "a and b tie as the fastest"),
        (
            [*seeds("a", 40, 20), *seeds("b", 10, 25), run("c", 7, 50), run("c", 8, 50)],
            "too few seeds in common with c",
        ),
        ([run("a", **CRASH)], "No run has finished"),
        ([run("a", curve={0: 0.8, 5: 0.9}), run("b")], "The untrained model already has 70% accuracy"),
    ],
)
def test_it_claims_no_more_than_the_numbers_show(words, runs, expected):
    assert expected in (text := words(runs))
    assert "supports" not in text
    assert "nan" not in text


def test_a_few_beaten_settings_are_named(words):
    runs = [*seeds("fedavg", 20, 21, 22), *seeds("fedprox", 21, 20, 23), *seeds("moon", 40, 43, 44)]
    assert "The intervals support its lead over MOON." in words(runs)


@pytest.mark.parametrize(("versions", "is_supported"), [(1, True), (10, False)])
def test_a_lead_between_two_evaluations_is_not_supported(scenario, tmp_path, versions, is_supported):
    """The same training on boards that are 1% faster. With sparse evaluations, the times alone cannot show that."""
    key = "fleet.0.device.seconds_per_sample"
    study = scenario(
        fleet=[{"count": 3, "device": {"seconds_per_sample": 0.0101}}],
        algorithms=["fedavg"],
        variants={"slower": {}, "faster": {key: 0.01}, "slowest": {key: 0.0102}},
        train={"batch_size": 10, "lr": 0.1},
        seeds=[0, 1],
        evaluate={"versions": versions},
        stop={"versions": 20},
        target={"metric": "loss", "value": 0.4},
    )
    text = " ".join(answer(View(simfl.run(study, tmp_path, jobs=1))))
    assert "1.01 times as fast as the baseline" in text
    assert ("supports that lead" in text, "evaluate more often" in text) == (is_supported, not is_supported)
    assert ("support its lead over FedAvg (slowest)" in text) == is_supported


def test_without_a_target_it_goes_by_the_final_score(words):
    finals = {"a": [0.5, 0.6, 0.7], "b": [0.59, 0.7, 0.81]}
    runs = [run(name, seed, curve={0: 0.1, 9: final}) for name in finals for seed, final in enumerate(finals[name])]
    text = words(runs, target=None)
    assert (
        "b ends with the best accuracy, 70.0%, as a mean of 3 seeds. That is 10.0 points better than the baseline, a."
        in text
    )
    assert "The 95% interval, 7.5 to 12.5 points, supports that lead." in text


def test_a_winner_that_shuts_out_a_group_is_followed_by_the_best_that_does_not(words):
    harsh = [job(), job(1, device="slow", outcome="dropped")]
    text = words([run("a", 0, 30), run("b", 0, 10, jobs=harsh), run("c", 0, 20)])
    assert (
        "But b never applies an update of the group slow. The fastest setting with no such fault is c, in 20 s." in text
    )


def test_the_report_opens_with_the_scenario_and_then_the_answer(scenario, tmp_path):
    variants = {"today": {}, "<new>": {"fleet.lab.device": "raspberry-pi-5"}}
    study = scenario(fleet=[{"name": "lab", "count": 3, "device": "raspberry-pi-4", "link": "wifi"}], variants=variants)
    results = simfl.run(study | {"target": 0.8}, tmp_path, jobs=1)
    worst = (results.clock["step_high_s"] / results.clock["step_s"]).max()
    for name in ("summary.md", "report.html"):
        text = (tmp_path / name).read_text()
        expected = [
            "the data is table.npz, split IID.",
            "A job is 1 epoch in batches of 10.",
            "The fleet has 3 clients, 3 at work at a time: 3 Raspberry Pi 4 on wifi (lab).",
            "The variant “&lt;new&gt;” sets the board of lab to Raspberry Pi 5.",
            "The answer",
            f"{worst:.1f} on the Raspberry Pi",
            "Simulated time to 80% accuracy",
        ]
        assert sorted(expected, key=text.rindex) == expected


def test_the_report_says_who_keeps_more_clients_at_work(scenario, tmp_path):
    algorithms = ["fedavg", {"name": "fedavg", "label": "eager", "over_select": 2}]
    fleet = [{"count": 6, "device": "raspberry-pi-4", "link": "wifi"}]
    simfl.plan(scenario(fleet=fleet, server={"concurrency": 2}, algorithms=algorithms), tmp_path, jobs=1)
    text = (tmp_path / "summary.md").read_text()
    assert "2 at work at a time" in text
    assert "With the extra jobs that a method starts, the clients at work are up to 4 under eager." in text


def test_a_yardstick_is_not_ranked_and_each_methods_own_settings_are_told(scenario, tmp_path):
    algorithms = [{"name": "fedavg", "steps": 20}, "fedasync", {"name": "fedbuff", "buffer": 2}, "centralized"]
    with pytest.warns(UserWarning):
        simfl.run(scenario(algorithms=algorithms, target={"metric": "loss", "value": 0.4}), tmp_path, jobs=1)
    text = (tmp_path / "summary.md").read_text()
    assert "A job is 1 epoch in batches of 10. For FedAvg, a job is 20 steps in batches of 10." in text
    assert "Centralized is the fastest" not in text
    assert "The ranking leaves out Centralized, whose times are not those of this fleet." in text


def test_scores_of_runs_that_stopped_at_a_target_are_not_ranked(words):
    assert "their final scores rank nothing" in words([run("a", cause="target"), run("b")], target=None)


def test_task_streams_are_ranked_by_the_measure_of_their_table(words):
    assert "final accuracy with the task unknown of 50.0%" in words([run(tasks=2, clients=1)], target=None)

"""The shipped scenarios of real fleets do the work that those fleets did."""

import pytest

from simfl.console.scenarios import copy_scenario
from simfl.errors import InputError
from simfl.runner.expand import expand
from simfl.scenario.opening import open_scenario
from simfl.training.batches import Batches
from simfl.training.cache import ProcessCache


@pytest.mark.parametrize(
    ("name", "steps", "parameters"),
    [
        ("real-e2fl", [204] * 4, 156 + 2416 + 257 * 120 + 121 * 84 + 850),
        ("real-ece361e", [63], 9 * (16 + 16 * 32 + 3 * 32 * 32) + 513 * 256 + 2570),
        ("real-nvflare", [7815] * 3, 456 + 2416 + 401 * 120 + 121 * 84 + 850),
    ],
)
def test_the_steps_and_the_model_are_the_fleets(name, steps, parameters):
    [run] = expand(open_scenario(name, {}))
    experiment, train = run.experiment(ProcessCache()), run.scenario.train
    assert [
        train.epochs * Batches(len(shard), train.batch_size).steps_per_epoch for shard in experiment.data.shards
    ] == steps
    assert experiment.models.specimen().layout.size_bytes() == 4 * parameters


def test_a_copy_brings_its_code_and_replaces_no_edited_code(tmp_path):
    for name in ("real-ece361e", "real-e2fl"):
        copy_scenario(name, tmp_path, force=False)
    [run] = expand(open_scenario(tmp_path / "real-ece361e.yaml", {}))
    assert run.scenario.model.name == f"{tmp_path / 'stand_ins.py'}:conv5_small"
    (tmp_path / "stand_ins.py").write_text("# mine")
    with pytest.raises(InputError, match=r"stand_ins\.py exists"):
        copy_scenario("real-nvflare", tmp_path, force=False)
    assert not (tmp_path / "real-nvflare.yaml").exists()

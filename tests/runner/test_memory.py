import re

import pytest

import simfl


def lenet_on(memory, **changes):
    fleet = [{"count": 2, "device": {"seconds_per_sample": 0.01, "memory": memory}}]
    base = {"data": "fashion-mnist-small", "model": "lenet5", "train": {"batch_size": 256}, "fleet": fleet}
    return base | {"algorithms": ["fedavg"], "stop": {"versions": 1}} | changes


def test_a_job_that_does_not_fit_is_refused_with_remedies_that_do(tmp_path):
    with pytest.raises(simfl.InputError, match=r"fleet\.0: a step needs .* 'freezing: .name: prefix") as refusal:
        simfl.run(lenet_on("15 MB"), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    remedies = re.findall(r"(train\.\w+): (\d+)", str(refusal.value))
    assert len(remedies) == 2
    for key, value in remedies:
        assert list(simfl.plan(lenet_on("15 MB"), out=tmp_path / "out", overrides={key: int(value)}).runs.status) == [
            "done"
        ]


def test_the_algorithms_own_tensors_count(tmp_path):
    small = {"train": {"batch_size": 1}}
    simfl.plan(lenet_on("0.7 MB", **small), out=tmp_path)  # Weights and gradients are 0.25 MB each.
    with pytest.raises(simfl.InputError, match="a step needs"):
        simfl.plan(lenet_on("0.7 MB", algorithms=["fedprox"], **small), out=tmp_path)


def test_a_jetson_with_less_memory_has_a_leaner_system(tmp_path):
    def on_nano(memory):
        return lenet_on(None, fleet=[{"device": {"name": "jetson-nano", "memory": memory}}], train={"batch_size": 8})

    assert list(simfl.plan(on_nano("2 GiB"), out=tmp_path).runs.status) == ["done"]
    with pytest.raises(simfl.InputError, match=r"\(1\.40 GB of it for the system.*No model fits") as refusal:
        simfl.plan(on_nano("1 GiB"), out=tmp_path)
    assert "jetson-nano" not in str(refusal.value)

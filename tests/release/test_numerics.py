"""The same settings give the same results for as long as `NUMERICS_REVISION` stays the same."""

import json

import pytest

from tests.release import numerics
from tests.release.support import approximately

RECORD = "record its results with `python -m tests.release.numerics`, and commit the file"


def tolerance_of(quantity):
    if quantity.startswith("timeline"):
        return {"rel": 1e-9, "abs": 1e-12}
    if quantity == "trained accuracy":  # Rounding may carry one sample across a border between classes.
        return {"abs": 1.5 / numerics.TEST_SAMPLES}
    return {"rel": 1e-5, "abs": 1e-5}  # Other kernels and instruction sets move these by 2e-7.


def test_results_are_those_stored_for_this_revision(tmp_path):
    assert numerics.STORED.exists(), f"NUMERICS_REVISION is new: {RECORD}."
    stored, today = json.loads(numerics.STORED.read_text()), numerics.results_of_today(tmp_path)
    assert today.keys() == stored.keys(), f"The runs in numerics.py change only with a new revision: {RECORD}."
    changes = [
        f"{run}, {quantity}:\n  stored {values}\n  today  {today[run].get(quantity)}"
        for run, quantities in stored.items()
        for quantity, values in quantities.items()
        if today[run].get(quantity) != approximately(values, **tolerance_of(quantity))
    ]
    if changes:
        pytest.fail(
            "The same settings give other results, so users' finished runs would be reused wrongly. If that is "
            f"intended, raise NUMERICS_REVISION in simfl/runner/identity.py, {RECORD}. "
            f"{len(changes)} quantities differ, among them:\n" + "\n".join(changes[:8]),
            pytrace=False,
        )


def test_a_recorded_revision_is_not_written_again(tmp_path, monkeypatch):
    monkeypatch.setattr(numerics, "STORED", stored := tmp_path / "numerics-7.json")
    stored.write_text("{}")
    with pytest.raises(SystemExit, match="raise NUMERICS_REVISION"):
        numerics.record()
    assert stored.read_text() == "{}"

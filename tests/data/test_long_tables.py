"""Tables with a row for each step in time. The column x holds each row's number, so a window shows its rows."""

import numpy as np
import pytest
from pytest import approx

from simfl import limits
from simfl.data.sources import load_dataset
from simfl.errors import InputError
from simfl.scenario.data import Data


@pytest.fixture
def load(tmp_path):
    """A function that loads columns. With `whole`, they are the test set too, so nothing is held out."""

    def load(columns, whole=False, order=None, **settings):
        count = len(next(iter(columns.values())))
        columns = {"x": range(count), "label": range(count)} | columns
        lines = [",".join(map(str, row)) for row in zip(*columns.values(), strict=True)]
        lines = lines if order is None else [lines[n] for n in order]
        (path := tmp_path / "long.csv").write_text("\n".join([",".join(columns), *lines]))
        usual = {"kind": "series", "task": "regression", "window": 2, "test_path": path if whole else None}
        return load_dataset(Data(path=path, **usual | settings))

    return load


def rows_of(dataset, part="train"):
    mean, deviation = dataset.scaling
    return np.rint(getattr(dataset, f"x_{part}")[:, 0] * deviation[0] + mean[0]).astype(int).tolist()


def says(dataset, words):
    return any(words in warning for warning in dataset.warnings)


def test_windows_are_channels_by_time_and_scaled_by_the_training_rows(load):
    pressure = 101325 + np.arange(10) ** 2 / 1000
    dataset = load({"pressure": pressure})
    assert (rows_of(dataset), rows_of(dataset, "test")) == ([[0, 1], [2, 3], [4, 5], [6, 7]], [[8, 9]])
    assert (dataset.y_train.tolist(), dataset.y_test.tolist()) == ([[1], [3], [5], [7]], [[9]])
    assert (dataset.columns, dataset.target_names, dataset.channel_moments) == (("x", "pressure"), ("label",), None)
    assert dataset.x_test[0, 1] == approx((pressure[8:] - pressure[:8].mean()) / pressure[:8].std())
    assert (list(dataset.origins), dataset.source_count) == ([0, 1, 2, 3], 5)


def test_a_forecast_sees_its_targets_past_unless_that_is_ignored(load):
    dataset = load({"x": range(6)}, whole=True, horizon=2, stride=1)
    assert (rows_of(dataset), dataset.y_train.tolist()) == ([[0, 1], [1, 2], [2, 3]], [[3], [4], [5]])
    assert dataset.columns == ("x", "label")
    assert load({"x": range(6)}, whole=True, horizon=2, ignore="label").columns == ("x",)


@pytest.mark.parametrize(
    ("columns", "settings", "windows"),
    [
        ({"client": "ababab"}, {}, [[0, 2], [2, 4], [1, 3], [3, 5]]),
        ({"take": "bbbaaa"}, {"recording": "take"}, [[0, 1], [1, 2], [3, 4], [4, 5]]),
        ({"time": [5, 4, 3, 1, 0]}, {}, [[4, 3], [2, 1], [1, 0]]),
        ({"time": [0.1, 0.2, 0.4, 0.7, 0.9]}, {"max_gap": 0.2}, [[0, 1], [1, 2], [3, 4]]),
        ({"time": [0, 1, "", 3, 4]}, {"missing": "drop", "max_gap": 9}, [[0, 1], [3, 4]]),
        ({"time": range(5), "y": [1, 1, "", 1, 1]}, {"missing": "drop", "max_gap": 9}, [[0, 1], [3, 4]]),
        ({"client": "ababab", "y": [1, 1, 1, "", 1, 1]}, {"missing": "drop"}, [[0, 2], [2, 4]]),
        ({"client": ["a", "a", "", "a", "a"]}, {"missing": "drop"}, [[0, 1], [3, 4]]),
        ({"label": [1, 1, "", 1, 1], "y": ["", 1, 1, 1, 1]}, {"missing": "mean"}, [[0, 1], [3, 4]]),
    ],
)
def test_no_window_spans_a_break(load, columns, settings, windows):
    dataset = load(columns, whole=True, stride=1, **settings)
    assert rows_of(dataset) == rows_of(dataset, "test") == windows


@pytest.mark.parametrize(
    "times",
    [
        ["2024-02-28", "2024-02-29", "2024-03-01", "2024-03-03"],
        ["20240228", "20240229", "20240301", "20240303"],
        ["2024/02/28 23:00", "2024/02/29 00:00", "2024/02/29 01:00", "2024/02/29 03:00"],
        ["2024-01", "2024-02", "2024-03", "2024-05"],
        ["2024-10-27T02:30+02:00", "2024-10-27T02:30+01:00", "2024-10-27T02:30Z", "2024-10-27 04:30:00 UTC"],
        [1700000000020000000, 1700000000040000000, 1700000000060000000, 1700000000100000000],
    ],
)
def test_times_in_their_usual_forms(load, times):
    dataset = load({"when": times}, whole=True, order=[2, 0, 3, 1], stride=1, time="When")
    assert (rows_of(dataset), dataset.columns) == ([[0, 1], [1, 2]], ("x",))
    assert says(dataset, "Gaps: 1, as before line 4")


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"time": [1, 2, 1]}, {}, "line 4: time is '1', as in line 2 .*data.recording"),
        ({"time": ["01/02/2024", "02/02/2024"]}, {}, "line 2: .*day and the month .*'%d/%m/%Y'"),
        ({"time": ["12/02/2024", "13/02/2024"]}, {"time_format": "%m/%d/%Y"}, "line 3: .*does not fit"),
        ({"time": ["12:00", "12:01"]}, {}, "line 2: .*needs its date"),
        ({"time": ["2024-01-01 10:00", "2024-01-01 11:00Z"]}, {}, "line 3: .*zone"),
        ({"time": [1, "2024-01-01"]}, {}, "line 3: .*plain number"),
        ({"time": [999, '"1,000"']}, {}, "line 3: time is '1,000'. Write 1000"),
        ({"time": [1, ""]}, {}, "line 3: time is empty"),
        ({"day": ["2024-01-01"] * 2}, {}, "line 2: .*data.time"),
        ({"x": range(3)}, {"window": 4}, "need 4 rows in a row, and the longest stretch has 3"),
        ({"x": range(3)}, {"stride": 1}, "no client has enough windows"),
        ({"x": range(3)}, {"max_gap": 1}, "column of times"),
        ({"x": range(3)}, {"time": "label"}, "another role"),
        ({"x": range(3)}, {"ignore": "x"}, "set data.horizon"),
        ({"x": range(3)}, {"kind": None}, "'window' goes with 'kind: series'"),
        ({"x": range(3)}, {"window": None}, "Give 'window'"),
    ],
)
def test_what_cannot_be_cut_is_refused_with_its_cause(load, columns, settings, message):
    with pytest.raises(InputError, match=message):
        load(columns, **settings)


def test_a_format_says_whether_the_day_or_the_month_is_first(load):
    columns = {"time": ["01.02.2024", "02.01.2024"]}
    assert rows_of(load(columns, whole=True, time_format="%d.%m.%Y")) == [[1, 0]]
    assert rows_of(load(columns, whole=True, time_format="%m.%d.%Y")) == [[0, 1]]


def test_windows_go_with_tables_alone():
    with pytest.raises(InputError, match="'window' goes with a table"):
        load_dataset(Data(name="fashion-mnist-small", kind="series", window=3))


def test_windows_over_the_limit_are_refused(load, monkeypatch):
    monkeypatch.setattr(limits, "WINDOW_BYTES", 3000)
    with pytest.raises(InputError, match=f"Raise stride .*{91 * 10 * 4:,}"):
        load({"x": range(100)}, window=10, stride=1)


def test_what_is_left_out_or_doubtful_is_told(load):
    dataset = load({"client": "a" * 30 + "b", "label": "ppqp" + "p" * 27}, task=None)
    assert says(dataset, "1 of 31 rows are left out")
    assert says(dataset, "these clients: 'b'")
    assert says(dataset, "No training window has the class 'q'")
    assert says(load({"client": "aabb", "time": [0, 1, 0, 5]}, whole=True), "is 1 in one series and 5 in another")


def test_each_activity_gives_its_own_latest_windows(load):
    dataset = load({"label": "w" * 10 + "s" * 10}, task=None)
    assert (rows_of(dataset, "test"), list(dataset.y_test)) == ([[8, 9], [18, 19]], [1, 0])


def test_classes_that_come_and_go_are_split_at_one_time(load):
    dataset = load({"label": "aabb" * 8 + "bbbbaabb"}, task=None)
    assert rows_of(dataset, "test") == [[32, 33], [34, 35], [36, 37], [38, 39]]


def test_a_window_has_the_class_of_its_last_row(load):
    assert list(load({"label": "aaabba"}, whole=True, task=None).y_train) == [0, 1, 0]


def test_the_label_as_a_recording_keeps_each_window_to_one_class(load):
    dataset = load({"label": "aaabbaaa", "time": range(8)}, whole=True, task=None, recording="label")
    assert rows_of(dataset) == [[0, 1], [5, 6], [3, 4]]


def test_recordings_with_dates_are_split_at_one_time_and_others_one_after_another(load):
    takes = {"take": "a" * 10 + "b" * 10}
    dated = load(takes | {"time": [f"2024-01-1{n}" for n in range(10)] * 2}, recording="take")
    assert rows_of(dated, "test") == [[8, 9], [18, 19]]
    assert rows_of(load(takes | {"time": [*range(10)] * 2}, recording="take"), "test") == [[16, 17], [18, 19]]


def test_clients_with_few_windows_give_the_share_between_them(load):
    dataset = load({"client": np.arange(40) // 4})
    assert (len(dataset.y_test), len(set(dataset.owners))) == (4, 10)


@pytest.mark.parametrize("seed", range(12))
def test_no_row_is_in_two_sets_however_the_windows_overlap(load, seed):
    random = np.random.default_rng(seed)
    window, stride, horizon = map(int, random.integers([2, 1, 0], [9, 4, 4]))
    run = random.choice([1, 7, 70])
    clients, labels = np.arange(630) // 210, random.integers(3, size=630)[np.arange(630) // run]
    columns = {"client": clients, "time": np.arange(630) % 210, "label": labels}
    task = "regression" if seed % 3 == 0 else None
    settings = {"window": window, "stride": stride, "horizon": horizon, "task": task, "order": random.permutation(630)}
    dataset = load(columns, validation_share=0.2, **settings)
    used = []
    for part, owners in [("train", dataset.owners), ("test", dataset.test_owners), ("validation", None)]:
        rows = np.array(rows_of(dataset, part))
        label_rows = rows[:, -1] + horizon
        given = getattr(dataset, f"y_{part}").ravel()
        assert (np.diff(rows) == 1).all()
        assert list(labels[label_rows]) == [n if task else int(dataset.class_names[n]) for n in given]
        assert list(clients[rows[:, 0]]) == list(clients[label_rows] if owners is None else owners)
        assert (clients[rows[:, 0]] == clients[label_rows]).all()
        used.append({*rows.ravel(), *label_rows})
    assert sum(map(len, used)) == len(set.union(*used))
    assert rows_of(dataset, "test") == rows_of(load(columns, **settings), "test")
    assert dataset.scaling[0][0] == approx(np.unique(rows_of(dataset)).mean())


@pytest.mark.parametrize(
    ("name", "values", "is_doubted"),
    [
        ("t", np.arange(300) // 10, True),
        ("t", -np.arange(300), True),
        ("t", np.arange(300) % 100, True),
        ("Timestamp", np.arange(300) * 7 % 11, True),
        ("t", np.sin(np.arange(300) / 9), False),
    ],
    ids=["whole-seconds", "newest-first", "restarting", "shuffled", "a-reading"],
)
def test_a_time_among_the_inputs_is_told(load, name, values, is_doubted):
    assert says(load({name: values}), f"{name.lower()} looks like a time") == is_doubted


@pytest.mark.parametrize("header", ["", "Unnamed: 0"])
@pytest.mark.parametrize(
    ("index", "windows"),
    [
        (["2024-03-05", "2024-03-03", "2024-03-02", "2024-03-01"], [[3, 2], [2, 1]]),
        ([0.5, 0.3, 0.2, 0.1], [[3, 2], [2, 1]]),
        ([1700000005, 1700000003, 1700000002, 1700000001], [[3, 2], [2, 1]]),
        ([5, 3, 2, 1], [[0, 1], [1, 2], [2, 3]]),
    ],
)
def test_an_index_that_pandas_saved_is_the_time_unless_it_numbers_the_rows(tmp_path, header, index, windows):
    (path := tmp_path / "saved.csv").write_text(
        f"{header},x,label\n" + "".join(f"{each},{n},{n}\n" for n, each in enumerate(index))
    )
    data = Data(path=path, test_path=path, kind="series", task="regression", window=2, stride=1)
    assert rows_of(load_dataset(data)) == windows

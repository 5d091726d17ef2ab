"""Tables with doubtful names, classes and gaps. Expected values are worked out by hand."""

import cProfile
import pstats
import re

import numpy as np
import pytest
from pytest import approx

import simfl
from simfl.data.partition_file import format_split, parse_split
from simfl.data.sources import load_dataset
from simfl.errors import InputError
from simfl.results.recorder import input_keys
from simfl.scenario.data import Data


@pytest.fixture
def load(tmp_path):
    """A function that loads rows which spaces separate. They are also the test set, unless `test` says otherwise."""

    def load(train, test="same", **settings):
        paths = {}
        for key, rows in [("path", train), ("test_path", train if test == "same" else test)]:
            if rows:
                paths[key] = tmp_path / f"{key}.csv"
                paths[key].write_text("\n".join(rows.split(" ")) + "\n", encoding="utf-8")
        return load_dataset(Data(**paths, **settings))

    return load


def unscaled(dataset, rows):
    mean, deviation = dataset.scaling
    return approx(rows * deviation + mean, abs=1e-4)


def says(dataset, pattern):
    return any(re.search(pattern, warning) for warning in dataset.warnings)


@pytest.mark.parametrize(("one", "other"), [("MW", "mW"), ("m2", "m²"), ("01", "1"), ("ltd", "ltd.")])
def test_categories_and_clients_that_look_alike_are_kept_apart(load, one, other):
    dataset = load(f"unit,client,label {one},{one},a {other},{other},b {one},{one},a", categories=["unit"])
    assert dataset.columns == (f"unit={one}", f"unit={other}")
    assert (dataset.x_train > 0).tolist() == [[True, False], [False, True], [True, False]]
    assert list(dataset.owners) == [0, 1, 0]
    assert says(dataset, f"client, .* kept apart: '{one}' and '{other}'.*data.spelling")


def test_loose_spelling_joins_them(load):
    dataset = load("unit,client,label Red,Ann,a red,ann,b blue,Bo,a", categories=["unit"], spelling="loose")
    assert (dataset.columns, list(dataset.owners), dataset.warnings) == (("unit=blue", "unit=red"), [0, 0, 1], ())


def test_names_without_a_lookalike_are_ordered_whatever_their_case(load):
    dataset = load("kind,client,label Red,Bo,Yes blue,ann,no", categories=["kind"])
    assert (dataset.columns, dataset.class_names) == (("kind=blue", "kind=red"), ("no", "yes"))
    assert (list(dataset.owners), list(dataset.y_train)) == ([1, 0], [1, 0])


@pytest.mark.parametrize(("one", "other"), [("CO", "Co"), ("250", "250.0"), ("m2", "m²")])
def test_labels_are_never_joined_in_silence_and_can_be_kept_apart(load, one, other):
    rows = f"x,label 1,{one} 2,{other} 3,z"
    assert list(load(rows).y_train) == [0, 0, 1]
    assert says(load(rows), f"taken as the same: '{one}' and '{other}'.*data.spelling to exact")
    exact = load(rows, spelling="exact")
    assert (exact.class_names, list(exact.y_train), exact.warnings) == ((one, other, "z"), [0, 1, 2], ())


def test_the_only_two_classes_may_differ_in_case_alone(load):
    assert load("x,label 1,mW 2,MW").class_names == ("MW", "mW")


def test_codes_with_a_point_can_be_classes(load):
    with pytest.raises(InputError, match=r"line 2: .*data\.spelling to exact"):
        load("x,label 1,1.1 2,1.10")
    assert load("x,label 1,1.1 2,1.10", spelling="exact").class_names == ("1.1", "1.10")


def test_a_category_written_as_a_float_in_one_file_is_the_same_category(load):
    dataset = load("k,label 1,a 2,b", "k,label 2.0,b", categories=["k"])
    assert dataset.x_test.tolist() == [[-1, 1]]
    assert says(dataset, "the same: '2' and '2.0'")


def test_a_class_of_one_row_is_named_with_its_line(load):
    dataset = load("x,label " + "1,a 2,b " * 20 + "60,total", None)
    assert dataset.class_names == ("a", "b", "total")
    assert says(dataset, r"too rare to learn: 'total' \(line 42\)")


def test_what_only_the_test_file_has_leaves_the_training_set_as_it_is(load):
    train = "k,label tcp,dos udp,normal"
    alone = load(train, categories=["k"])
    dataset = load(train, "k,label tcp,dos icmp,normal udp,apache udp,worm", categories=["k"])
    assert (dataset.num_classes, dataset.class_names, dataset.columns) == (2, alone.class_names, alone.columns)
    assert (dataset.x_train.tolist(), list(dataset.y_train)) == (alone.x_train.tolist(), [0, 1])
    assert unscaled(dataset, dataset.x_test[1]) == [0, 0]
    assert says(dataset, "2 of the 4 test samples .* 'apache', 'worm'.* cannot pass 50.0%")
    assert says(dataset, "In 1 of the test rows, k .* 'icmp'")


@pytest.mark.parametrize(
    ("test", "message"), [("1,0 2,1", "no class of the test set"), ("1,low 2,high.", "line 3: .*'high' and 'high.'")]
)
def test_a_test_file_with_labels_of_another_style_is_refused(load, test, message):
    with pytest.raises(InputError, match=message):
        load("x,label 1,low 2,high", f"x,label {test}")


@pytest.mark.parametrize("cell", ["", "?", "NA", "NaN", "-inf", "Infinity", "#DIV/0!", "None", "-"])
def test_a_missing_number_gets_advice_that_works(load, cell):
    rows = f"x,label 1,a {cell},a 3,b"
    with pytest.raises(InputError, match=r"line 3: x is .*data\.missing to drop") as refusal:
        load(rows)
    assert "categories" not in str(refusal.value)
    dataset = load(rows, missing="drop")
    assert dataset.x_train.tolist() == [[-1], [1]]
    assert says(dataset, "1 of 3 rows .* left out: 1 in x")


@pytest.mark.parametrize(("missing", "value"), [("mean", 4), ("median", 2), (0, 0), ("-1,5", -1.5)])
def test_gaps_are_filled_from_the_training_rows_alone(load, missing, value):
    dataset = load("x,label ?,a 1,b 2,a 9,b 500,", "x,label 1000,a NA,b", missing=missing)
    assert unscaled(dataset, dataset.x_train[:, 0]) == [value, 1, 2, 9]
    assert unscaled(dataset, dataset.x_test[:, 0]) == [1000, value]
    assert input_keys(dataset)["fill"] == {"x": value}
    assert says(dataset, "filled in .*: 1 in x")
    assert says(dataset, "1 of 5 rows .* left out: 1 in label")


def test_held_out_rows_have_no_part_in_the_fill(load):
    dataset = load("x,label ?,a " + " ".join(f"{n * n},a" for n in range(1, 20)), None, missing="mean")
    assert dataset.fills["x"] == approx(np.mean([n * n for n in dataset.origins if n]))


def test_a_missing_category_is_dropped_or_is_one_of_its_own(load):
    rows = "k,label u,a ,b ?,b v,b"
    assert len(load(rows, categories=["k"], missing="drop").y_train) == 2
    filled = load(rows, categories=["k"], missing="mean")
    assert filled.columns == ("k=(missing)", "k=u", "k=v")
    assert list(filled.x_train.argmax(1)) == [1, 0, 0, 2]


@pytest.mark.parametrize(
    ("rows", "missing", "message"),
    [
        ("x,y,label 1,,a 2,,b", "drop", "every row lacks a value: 2 in y.*data.ignore"),
        ("x,y,label 1,,a 2,,b", "mean", "y has no value.*data.ignore"),
        ("x,label ,a red,a blue,b", "mean", "line 3: x is 'red'.*data.categories"),
        ("x,label " + "1,a " * 20 + "12kg,b", "drop", "line 22: x is '12kg'.*leave the cell empty"),
        ("x;label 5,5;a 1.118,5;b", None, "line 3: x is '1.118,5'.*marks for thousands.$"),
        ("x,y,label 1,2,a 3,b", "mean", "line 3: this row has fewer cells"),
    ],
)
def test_the_key_for_gaps_hides_no_other_fault(load, rows, missing, message):
    with pytest.raises(InputError, match=message):
        load(rows, missing=missing)


@pytest.mark.parametrize("test", [None, "x,label 1,a"])
def test_a_partitions_sample_numbers_count_the_rows_that_were_dropped(load, tmp_path, test):
    dataset = load("x,label " + " ".join(f"{n if n % 3 else '?'},a" for n in range(31)), test, missing="drop")
    written = format_split(dataset, [np.arange(len(dataset.y_train))])
    assert unscaled(dataset, dataset.x_train[:, 0]) == [int(row.split(",")[0]) for row in written.split()[1:]]
    every_row = "sample,client\n" + "".join(f"{n},{n // 16}\n" for n in range(31))
    first, _ = parse_split(every_row, tmp_path, dataset, 2)
    assert list(first) == list(np.flatnonzero(dataset.origins < 16))


@pytest.mark.parametrize("cell", ["NA", "-", "<NA>"])
def test_a_gap_among_numbered_categories_or_clients_is_no_name(load, cell):
    rows = f"k,client,label 1,1,a {cell},1,b 2,{cell},a 2,2,b"
    dropped = load(rows, categories="k", missing="drop")
    assert (dropped.columns, list(dropped.owners)) == (("k=1", "k=2"), [0, 1])
    assert "k=(missing)" in load(rows, categories="k", missing="mean").columns
    kept = load(rows, categories="k")
    assert len(kept.y_train) == 4
    assert says(kept, f"column k, '{cell}' is taken as a name.*set data.missing")


@pytest.mark.parametrize(
    ("other", "settings", "is_missing"),
    [
        ("lo", {"missing": "drop"}, True),
        ("lo", {}, False),
        ("lo", {"missing": "drop", "spelling": "exact"}, False),
        ("EU", {"missing": "drop"}, False),
    ],
)
def test_na_among_names_is_never_read_in_silence(load, other, settings, is_missing):
    dataset = load(f"x,label 1,hi 2,{other} 3,NA", **settings)
    assert dataset.num_classes == len(dataset.y_train) == (2 if is_missing else 3)
    assert says(dataset, f"'NA' is taken as {'missing' if is_missing else 'a name'}")


def test_na_is_the_same_in_both_files(load):
    assert len(load("k,label EU,a NA,b", "k,label NA,b", categories="k", missing="drop").y_test) == 1


@pytest.mark.parametrize(("other", "is_joined"), [("01", False), ("+1", False), ("1.", True)])
def test_loose_spelling_is_offered_only_where_it_joins(load, other, is_joined):
    rows = f"k,label 1,a {other},b"
    [warning] = load(rows, categories="k").warnings
    assert ("loose" in warning, "exact, which ends this warning" in warning) == (is_joined, True)
    loose = load(rows, categories="k", spelling="loose")
    assert (len(loose.columns), loose.warnings) == ((1, ()) if is_joined else (2, (warning,)))
    assert not load(rows, categories="k", spelling="exact").warnings


def test_symbols_do_not_look_alike(load):
    assert not load("k,label 0,a .,b +,a", categories="k").warnings


def test_test_labels_with_a_full_stop_get_advice_that_works(load):
    files = ("x,label 1,<=9K 2,>9K", "x,label 1,>9K. 2,<=9K.")
    with pytest.raises(InputError, match=r"both '>9K' and '>9K\.'.*data.spelling to loose"):
        load(*files)
    dataset = load(*files, spelling="loose")
    assert (list(dataset.y_train), list(dataset.y_test), dataset.warnings) == ([0, 1], [1, 0], ())


def test_an_unknown_way_with_gaps_gets_one_sentence(scenario, tmp_path):
    with pytest.raises(InputError, match=r"^[^\n]*missing: should be drop, mean, median or a number, not 'avg'\.$"):
        simfl.plan(scenario(), tmp_path, overrides={"data.missing": "avg"})


def test_an_empty_text_can_be_dropped(load):
    assert list(load("text,label good,a ,a bad,b", missing="drop").y_train) == [0, 1]


def test_a_quantity_is_seen_in_the_numbers_that_numpy_saves(load):
    assert says(load("x,label " + " ".join(f"1,{n:.18e}" for n in range(40))), "from 0 to 39, .* a quantity")


def test_categories_beside_a_text_are_not_ignored_in_silence(load):
    assert says(
        load("text,k,label good,u,a bad,v,b", categories=["k"]), "only the column text.* list text under data.ignore"
    )
    assert load("text,k,label good,u,a bad,v,b", categories="k", ignore="text").columns == ("k=u", "k=v")


LONG = ["x;y;label", '1;1;"a\n"', "", *(f"{n};{n},5;{'ab'[n % 2]}" for n in range(12_000))]


@pytest.mark.parametrize(
    ("row", "message"),
    [("1;;a", "y is empty"), ("1.200;2;a", "x is '1.200'"), ("X;Y;Label", "this row repeats"), ("1;2;?", "label is")],
)
def test_a_fault_far_down_a_long_table_has_its_own_line(tmp_path, row, message):
    (tmp_path / "long.csv").write_text("\n".join([*LONG[:11_000], row, *LONG[11_000:]]))
    with pytest.raises(InputError, match=f"line 11002: {message}"):
        load_dataset(Data(path=tmp_path / "long.csv"))


def test_a_long_table_is_read_without_a_call_for_each_row(tmp_path):
    """Calls stand in for time, which a test cannot measure. Resuming the generator of rows counts as one."""

    (tmp_path / "long.csv").write_text("\n".join(LONG))
    with cProfile.Profile(builtins=False) as profile:
        dataset = load_dataset(Data(path=tmp_path / "long.csv"))
    assert pstats.Stats(profile).total_calls < 2 * len(LONG)
    assert dataset.x_train[1:, 1] * dataset.scaling[1][1] + dataset.scaling[0][1] == approx(
        dataset.origins[1:] - 0.5, abs=0.01
    )


def test_a_regression_takes_its_targets_in_the_order_that_they_are_named(load):
    dataset = load("a,x,b 101325.02,1,-3 7,3,0.5", test="b,x,a 1,2,9", task="regression", label=["B", "a"])
    assert (dataset.y_train.tolist(), dataset.y_test.tolist()) == ([[-3, 101325.02], [0.5, 7]], [[1, 9]])
    assert (dataset.target_names, dataset.columns, dataset.x_train.tolist()) == (("b", "a"), ("x",), [[-1], [1]])


def test_a_missing_target_is_never_filled_in(load):
    dataset = load("x,label 1,2 9, ,4 3,NA 5,6", task="regression", missing="mean")
    assert (dataset.y_train.tolist(), dataset.fills, list(dataset.origins)) == ([[2], [4], [6]], {"x": 3}, [0, 2, 4])


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ("x,label 1,cat 2,dog", {"task": "regression"}, "line 2: label is 'cat'.*leave data.task out"),
        ("x,label 1,1 2,", {"task": "regression"}, r"line 3: label is empty.*such rows out\.$"),
        ("x,a,b 1,2,3", {"label": ["a", "b"]}, "task: regression"),
        ("x,label 1,2", {"kind": "images"}, "not read as images"),
    ],
)
def test_a_table_that_does_not_fit_its_task_is_refused(load, rows, settings, message):
    with pytest.raises(ValueError, match=message):
        load(rows, **settings)


def test_validation_rows_have_no_say_in_scaling_filling_or_categories(load):
    rows = "x,kind,label " + " ".join(f"{n * n or ''},k{n},{n}" for n in range(20))
    settings = {"test": None, "task": "regression", "missing": "mean", "categories": "kind"}
    dataset = load(rows, validation_share=0.25, **settings)
    train, validation, test = (list(y[:, 0]) for y in (dataset.y_train, dataset.y_validation, dataset.y_test))
    assert (len(validation), sorted(train + validation + test)) == (4, list(range(20)))
    assert (list(dataset.origins), test) == (train, list(load(rows, **settings).y_test[:, 0]))
    assert dataset.fills["x"] == approx(mean := np.mean([n * n for n in train if n]))
    assert dataset.scaling[0][0] == approx(mean)
    assert dataset.columns[1:] == tuple(f"kind=k{n:g}" for n in train)
    assert dataset.x_validation[:, 0] * dataset.scaling[1][0] + mean == approx(
        [n * n or mean for n in validation], 1e-4
    )


def test_a_test_rows_client_is_one_of_the_training_rows_or_none(load):
    train, test = "x,client,label 1,Pi,a 2,7,b", "x,client,label 1,7.0,a 1,Pi,a 1,pi,b 1,,b 1,new,b"
    dataset = load(train, test)
    assert (list(dataset.owners), list(dataset.test_owners)) == ([1, 0], [0, 1, -1, -1, -1])
    assert says(dataset, "'pi', which the training rows spell otherwise")
    assert list(load(train, test, spelling="loose").test_owners) == [0, 1, 1, -1, -1]
    assert load(train, "x,label 1,a").test_owners is None

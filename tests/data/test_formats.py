import gzip
import json

import numpy as np
import pytest
from PIL import Image

from simfl import limits
from simfl.data.sources import load_dataset
from simfl.errors import InputError
from simfl.scenario.data import Data

TRAIN = "height,weight,label,client\n1.5,10,cat,b10\n2.5,30,dog,b2\n3.5,20,cat,b2\n"
PIXELS = np.random.default_rng(0).integers(256, size=(10, 6, 5, 3), dtype=np.uint8)


@pytest.fixture
def table(tmp_path):
    """A function that loads a text as both the training and the test set."""

    def load(text, encoding="utf-8", **settings):
        (path := tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return load_dataset(Data(path=path, test_path=path, **settings))

    return load


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TRAIN, "utf-8"),
        (TRAIN.replace("\n", "\r\n"), "utf-8-sig"),
        (TRAIN.replace(",", "\t"), "utf-16"),
        (TRAIN.replace(",", ";").replace(".", ","), "cp1252"),
        ("Mesures d'été\nlabel\n\n" + TRAIN.replace("\n", "\n,,,\n"), "cp1252"),
        (TRAIN.replace("cat", "\uff43at", 1), "utf-8"),
        (TRAIN.upper().replace("CAT", " Cat ", 1), "utf-8"),
        ("".join(f"{n or ''},{line}\n" for n, line in enumerate(TRAIN.split())), "utf-8"),
    ],
)
def test_a_table_however_it_is_saved(table, text, encoding):
    dataset, z = table(text, encoding), 1.5**0.5
    assert dataset.x_train == pytest.approx(np.array([[-z, -z], [0, z], [z, 0]]))
    assert (dataset.class_names, list(dataset.y_train), list(dataset.owners)) == (("cat", "dog"), [0, 1, 0], [1, 0, 0])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("30", "", "line 3: weight is empty"),
        ("30", "heavy", "line 3: weight is 'heavy'.*data.categories"),
        ("30", '"1,200"', "line 3: weight is '1,200'. Write 1200"),
        ("30", "3 0", "line 3: weight is '3 0'"),
        ("2.5", "2,5", "line 3: this row has more cells"),
        ("dog,b2", "dog", "line 3: this row has fewer cells"),
        ("dog", "#N/A", "line 3: label is '#N/A'"),
        ("dog", "cat.", "both 'cat' and 'cat.'"),
        ("dog", "?", "line 3: label is '\\?'"),
        ("weight", "", "line 2: .*without a name"),
        ("dog", "0.25", "line 3: .*data.task to regression"),
        ("dog", '"dog', "line 3: .*quote"),
        ("weight", "Height", "line 1: the column height appears twice"),
        ("label", "kind", "data.label"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(table, old, new, message):
    with pytest.raises(InputError, match=message):
        table(TRAIN.replace(old, new))


def test_categories_ignored_columns_and_labels_that_are_numbers(table):
    dataset = table("id,colour,y\n1,red,10\n2,blue,-1\n3,red,2.0\n", label="Y", categories=["colour"], ignore=["id"])
    assert (dataset.x_train > 0).tolist() == [[False, True], [True, False], [False, True]]
    assert (dataset.class_names, list(dataset.y_train)) == (("-1", "2", "10"), [2, 0, 1])


def test_text_is_numbered_by_the_training_set_and_may_hold_anything(table):
    dataset = table('text,label\n"#good, good\nfilm",a\nBad film,b\n', vocabulary=3)
    assert dataset.vocabulary[2:] == ("good", "film", "#")
    assert dataset.x_train.tolist() == [[4, 2, 1, 2, 3], [1, 3, 0, 0, 0]]


def test_large_numbers_keep_their_differences_and_switches_are_numbers(table):
    dataset = table("Unnamed: 0,time,on,label\n0,1700000000,TRUE,A\n1,1700000001,false,a\n")
    assert (dataset.x_train.tolist(), dataset.class_names) == ([[-1, 1], [1, -1]], ("A", "a"))


def test_quotation_marks_in_a_file_with_tabs_are_part_of_the_text(table):
    assert list(table('text\tlabel\n"so it\ta\nbegins\tb\nand ends"\ta\n').y_train) == [0, 1, 0]


def test_folders_of_clients_are_not_taken_for_classes(tmp_path):
    for name in ("north/cat", "north/dog", "south/cat", "south/dog"):
        save(PIXELS[0], tmp_path / name / "0.png")
    with pytest.raises(InputError, match="unclear which are the classes"):
        load_dataset(Data(path=tmp_path))


def test_the_held_out_set_is_a_share_of_each_class_and_leaves_each_client_a_sample(tmp_path):
    rows = "".join(f"{n},{'ab'[n % 4 == 0]},{min(n, 50)}\n" for n in range(100))
    (tmp_path / "t.csv").write_text("x,label,client\n" + rows)
    dataset = load_dataset(Data(path=tmp_path / "t.csv"))
    assert list(np.bincount(dataset.y_test)) == [15, 5]
    assert set(dataset.owners) == set(range(51))
    assert dataset.x_train[:, 0] * dataset.scaling[1] + dataset.scaling[0] == pytest.approx(dataset.origins, abs=1e-4)


def save(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, "PNG")


def test_tiny_imagenets_layout(tmp_path):
    for number, pixels in enumerate(PIXELS[:8]):
        save(pixels, tmp_path / f"train/n0{number // 4}/images/{number}.JPEG")
    for name in ("val/images/v0.JPEG", "test/images/t0.JPEG"):
        save(PIXELS[8, :, :, 0], tmp_path / name)
    (tmp_path / "val/val_annotations.txt").write_text("v0.JPEG\tn01\t0\t0\t5\t5\n")
    for name in ("train/n00/n00_boxes.txt", "train/.DS_Store", "wnids.txt"):
        (tmp_path / name).write_text("-")
    dataset = load_dataset(Data(path=tmp_path))
    assert (dataset.x_train == PIXELS[:8].transpose(0, 3, 1, 2)).all()
    assert (dataset.x_test[0] == PIXELS[8, :, :, 0]).all()
    assert (list(dataset.y_train), list(dataset.y_test)) == ([0] * 4 + [1] * 4, [1])


@pytest.mark.parametrize("has_listing", [True, False])
@pytest.mark.parametrize("layout", ["{}", "{}/images", "images/{}"])
def test_tiny_imagenet_with_val_sorted_into_class_folders(tmp_path, layout, has_listing):
    for number, name in enumerate(["n00", "n01"]):
        save(PIXELS[number], tmp_path / f"train/{name}/images/0.JPEG")
        save(PIXELS[2 + number], tmp_path / f"val/{layout.format(name)}/v{number}.JPEG")
    save(PIXELS[4], tmp_path / "test/images/t0.JPEG")
    (tmp_path / "val/images").mkdir(exist_ok=True)
    if has_listing:
        (tmp_path / "val/val_annotations.txt").write_text("v0.JPEG\tn00\t0\t0\t5\t5\nv1.JPEG\tn01\t0\t0\t5\t5\n")
    dataset = load_dataset(Data(path=tmp_path))
    assert (dataset.x_test == PIXELS[2:4].transpose(0, 3, 1, 2)).all()
    assert (dataset.class_names, list(dataset.y_test)) == (("n00", "n01"), [0, 1])


def test_a_folder_of_grey_images_of_several_sizes(tmp_path):
    for number, pixels in enumerate(PIXELS):
        save(pixels[: 4 + number % 2, :, 0], tmp_path / f"größe {number // 5}/{number}.png")
    with pytest.raises(InputError, match=r"has 5x5\. Set data\.image_size"):
        load_dataset(Data(path=tmp_path))
    assert load_dataset(Data(path=tmp_path, image_size=8)).x_train.shape == (8, 1, 8, 8)
    (tmp_path / "größe 0/x.heic").write_text("-")
    with pytest.raises(InputError, match=r"x\.heic cannot be read"):
        load_dataset(Data(path=tmp_path, image_size=8))


def test_idx_files_packed_or_not_and_one_that_is_cut_off(tmp_path):
    def write(name, array, pack=bytes):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (tmp_path / name).write_bytes(pack(header + array.tobytes()))

    for part, pack in [("train", gzip.compress), ("t10k", bytes)]:
        write(f"{part}-images.idx3-ubyte", PIXELS[..., 0], pack)
        write(f"{part}-labels.idx1-ubyte", np.arange(10, dtype="u1"), pack)
    dataset = load_dataset(Data(path=tmp_path))
    assert (dataset.x_train[:, 0] == PIXELS[..., 0]).all()
    assert list(dataset.y_test) == list(range(10))
    write("t10k-images.idx3-ubyte", PIXELS[..., 0], lambda content: content[:-1])
    with pytest.raises(InputError, match="damaged"):
        load_dataset(Data(path=tmp_path))


@pytest.mark.parametrize(("x", "shape"), [([0.5] * 784, (1, 28, 28)), (["1", "date", "q", "user", "so good"], (2,))])
def test_leaf_keeps_its_users(tmp_path, x, shape):
    for name, users in [("train/a.json", {"u2": 1}), ("train/b.json", {"u1": 2}), ("test/a.json", {"u1": 1})]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        samples = {user: {"x": [x] * count, "y": [count] * count} for user, count in users.items()}
        (tmp_path / name).write_text(json.dumps({"users": list(users), "user_data": samples}))
    dataset = load_dataset(Data(path=tmp_path))
    assert (dataset.input_shape, list(dataset.owners), list(dataset.y_train)) == (shape, [1, 0, 0], [1, 2, 2])


def test_data_past_a_limit_is_refused(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "own.npz", x_train=np.zeros((5, 999)), y_train=np.full(5, 10**9))
    with pytest.raises(InputError, match="limit is 100,000"):
        load_dataset(Data(path=tmp_path / "own.npz"))
    monkeypatch.setattr(limits, "DATA_BYTES", 10_000)
    with pytest.raises(InputError, match="unpacked"):
        load_dataset(Data(path=tmp_path / "own.npz"))

"""The data's own users on a fleet, and the splits of data that has no classes."""

from dataclasses import replace

import numpy as np
import pytest

import simfl
from simfl.data.client_data import divide
from simfl.data.dataset import Dataset
from simfl.data.partition_file import format_split
from simfl.errors import InputError
from simfl.files import Inputs
from simfl.scenario.schema import Scenario
from tests.support import clients

OWNERS = np.repeat(np.arange(10), np.arange(1, 11))[::-1]
USERS = Dataset(
    np.zeros((55, 2), np.float32),
    np.arange(55) % 2,
    np.zeros((4, 2), np.float32),
    np.arange(4) % 2,
    owners=OWNERS,
    test_owners=np.array([9, -1, 0, 4]),
)
QUANTITIES = replace(USERS, y_train=np.linspace(-1, 1, 110).reshape(55, 2), y_test=np.zeros((4, 2)))


@pytest.fixture
def divided(scenario):
    def divided(dataset, count, seed=0, **changes):
        settings = Scenario.model_validate(scenario(fleet=clients(0.01, count=count), **changes))
        return divide(dataset, settings, Inputs(), seed)

    return divided


def users_of(data):
    return [sorted(set(OWNERS[shard])) for shard in data.shards]


@pytest.mark.parametrize("dataset", [USERS, QUANTITIES])
def test_whole_users_are_dealt_evenly_with_their_test_samples(divided, dataset):
    data = divided(dataset, 4, partition="natural")
    users = users_of(data)
    assert sorted(map(len, users)) == [2, 2, 3, 3]
    assert sorted(np.concatenate(users)) == list(range(10))
    assert sorted(np.concatenate(data.shards)) == list(range(55))
    client_of = {user: client for client, own in enumerate(users) for user in own}
    assert data.test_clients.tolist() == [client_of[9], -1, client_of[0], client_of[4]]
    assert users == users_of(divided(dataset, 4, partition="natural"))
    assert users != users_of(divided(dataset, 4, seed=1, partition="natural"))


def test_as_many_clients_as_users_keep_their_numbers(divided):
    data = divided(USERS, 10, partition="natural")
    assert users_of(data) == [[user] for user in range(10)]
    assert (data.test_clients.tolist(), data.warnings) == ([9, -1, 0, 4], [])


def test_clients_have_test_samples_only_if_their_users_have(divided):
    assert divided(USERS, 10).test_clients is None
    assert divided(replace(USERS, test_owners=None), 4, partition="natural").test_clients is None


def test_fewer_users_than_clients_are_refused(divided):
    with pytest.raises(InputError, match=r"10 clients, and the fleet has 11\. .* 10 or fewer"):
        divided(USERS, 11, partition="natural")


def test_dealing_users_is_said_once(scenario, sites, tmp_path, capsys, recwarn):
    changes = {"data": {"path": str(sites)}, "partition": "natural", "fleet": clients(0.01, count=2), "seeds": [0, 1]}
    simfl.plan(scenario(**changes), out=tmp_path)
    said = " ".join([*capsys.readouterr(), *(str(each.message) for each in recwarn)])
    assert said.count("The data has 3 users and the fleet has 2 clients") == 1


def test_quantities_are_split_evenly_or_by_size(divided):
    assert list(map(len, divided(QUANTITIES, 5).shards)) == [11] * 5
    found, expected = (divided(each, 5, partition={"sizes": {"lognormal": 1}}).shards for each in (QUANTITIES, USERS))
    assert list(map(list, found)) == list(map(list, expected))


def test_a_file_of_quantities_has_no_labels_and_must_match_the_fleet(divided, tmp_path):
    shards, path = divided(QUANTITIES, 5).shards, tmp_path / "split.csv"
    header, *rows = format_split(QUANTITIES, shards).splitlines()
    assert header == "sample,client"
    assert rows == [f"{n},{client}" for n in range(55) for client, shard in enumerate(shards) if n in shard]
    path.write_text("sample,client,label\n" + "".join(f"{row},0.25\n" for row in rows))
    assert list(map(list, divided(QUANTITIES, 5, partition=str(path)).shards)) == list(map(list, shards))
    with pytest.raises(InputError, match="5 clients, and the fleet has 4"):
        divided(QUANTITIES, 4, partition=str(path))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"partition": "dirichlet"}, "dirichlet needs classes"),
        ({"partition": "shards"}, "shards needs classes"),
        ({"partition": {"exclusive": {"fleet.0": 1}}}, "'exclusive' needs classes"),
        ({"tasks": {"count": 1, "private_classes": 0, "shared_classes": 2}}, "tasks need classes"),
    ],
)
def test_what_needs_classes_is_refused_for_quantities(divided, changes, message):
    with pytest.raises(InputError, match=message):
        divided(QUANTITIES, 2, **changes)

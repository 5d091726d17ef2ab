"""Models by name, from a made-up hub on this machine, into caches that other programs have begun to fill."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np
import pytest
from huggingface_hub import constants, hf_hub_download

import simfl
from simfl.runner.expand import expand
from simfl.scenario.document import Document

NAME, COMMIT = "someone/tiny", "c0ffee00" * 5
AS_AUTOMODEL_LEAVES_IT = ["config.json", "model.safetensors"]
EXTRAS = {"trainer_state.json": b"{}", "notes.txt": b"hello", "model.fp16.safetensors": b"other weights"}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        files, path = self.server.files, urlsplit(self.path).path
        self.server.requests.append(path)
        if "/tree/" in path:
            listing = [{"type": "file", "path": name, "size": len(files[name]), "oid": "0" * 40} for name in files]
            content = json.dumps(listing).encode()
        elif path.startswith("/api/"):
            content = json.dumps({"id": NAME, "sha": COMMIT, "siblings": [{"rfilename": f} for f in files]}).encode()
        else:
            content = files[path.rpartition("/")[2]]
        self.send_response(200)
        headers = {"Content-Length": len(content), "X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(content).hexdigest()}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(vit, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.requests = {file.name: file.read_bytes() for file in vit.iterdir()} | EXTRAS, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        yield server
        server.shutdown()


@pytest.fixture
def study(scenario, pictures):
    return lambda **model: scenario(data={"path": str(pictures)}, model={"name": f"hf:{NAME}"} | model)


def fill_cache(names):
    shutil.rmtree(constants.HF_HUB_CACHE, ignore_errors=True)
    for name in names:
        hf_hub_download(NAME, name)


def key(study):
    return expand(Document.of(study))[0].identity.folder


def checksum_of_release_0_1(files):
    listing = "".join(name + hashlib.sha256(files[name]).hexdigest() for name in sorted(files))
    return "sha256:" + hashlib.sha256(listing.encode()).hexdigest()[:16]


def test_what_the_cache_lacks_is_downloaded_once(hub, study, tmp_path):
    fill_cache(AS_AUTOMODEL_LEAVES_IT)
    assert list(simfl.plan(study(), out=tmp_path / "out").runs.status) == ["done"]
    assert f"/{NAME}/resolve/{COMMIT}/preprocessor_config.json" in hub.requests
    hub.requests.clear()
    key(study())
    assert not hub.requests


def test_the_key_does_not_depend_on_what_is_cached(hub, study, vit):
    needed = [*AS_AUTOMODEL_LEAVES_IT, "preprocessor_config.json"]
    for cached in ([], ["config.json"], AS_AUTOMODEL_LEAVES_IT, needed, [*needed, "notes.txt"], hub.files):
        fill_cache(cached)
        assert key(study()) == key(study(name=f"hf:{vit}"))


def test_a_text_model_gets_its_tokenizer_and_a_sharded_one_every_shard(hub, study):
    shards = {f"model-{number}.safetensors": bytes([number]) for number in (1, 2)}
    index = {"model.safetensors.index.json": json.dumps({"weight_map": dict(zip("ab", shards, strict=True))}).encode()}
    tokenizer = {"tokenizer.json": b"{}", "tokenizer_config.json": b"{ }", "vocab.txt": b"word"}
    tokenizer["special_tokens_map.json"] = b"{  }"
    hub.files = {"config.json": b'{"vocab_size": 1}'} | index | shards | tokenizer
    keys = set()
    for lacking in ([], tokenizer, *([name] for name in tokenizer), ["model-2.safetensors"]):
        fill_cache(hub.files.keys() - set(lacking))
        keys.add(key(study()))
    assert len(keys) == 1
    hub.files["tokenizer.json"] = b"[]"
    fill_cache([])
    assert key(study()) not in keys


def test_offline_a_cache_serves_if_it_can_and_else_the_error_says_what_to_fetch(hub, study, monkeypatch, tmp_path):
    def offline_key(cached):
        fill_cache(cached)
        with monkeypatch.context() as patch:
            patch.setattr(constants, "HF_HUB_OFFLINE", True)
            return key(study())

    assert key(study()) == offline_key([*AS_AUTOMODEL_LEAVES_IT, "preprocessor_config.json"])
    with pytest.raises(simfl.InputError, match=f"(?s)download failed.*hf download {NAME}"):
        offline_key(["config.json"])
    fill_cache(AS_AUTOMODEL_LEAVES_IT)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(simfl.InputError, match=f"(?s)no preprocessor_config.*download failed.*hf download {NAME}"):
        simfl.plan(study(), out=tmp_path / "out")


@pytest.mark.parametrize("others", [[], ["tokenizer_config.json"]])
def test_offline_only_text_needs_a_tokenizer(hub, scenario, monkeypatch, tmp_path, others):
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    BertModel(BertConfig(vocab_size=8, **sizes)).save_pretrained(tmp_path / "bert")
    hub.files = {file.name: file.read_bytes() for file in (tmp_path / "bert").iterdir()} | dict.fromkeys(others, b"{}")
    fill_cache(hub.files)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    def plan(inputs, **settings):
        data = {"x_train": np.array(inputs * 20), "y_train": np.arange(40) % 2} | settings
        return simfl.plan(scenario(data=data, model=f"hf:{NAME}"), out=tmp_path / "out")

    assert list(plan([[5, 7], [6, 7]], tokens="numbers").runs.status) == ["done"]
    with pytest.raises(simfl.InputError, match=f"(?s)does not hold all.*hf download {NAME}"):
        plan(["good", "bad"])


@pytest.mark.parametrize("absent_then", [[], ["notes.txt"], EXTRAS])
def test_a_checksum_written_by_release_0_1_is_accepted_until_the_model_changes(hub, study, absent_then):
    written = checksum_of_release_0_1({name: hub.files[name] for name in hub.files if name not in absent_then})
    assert key(study(checksum=written)) == key(study())
    hub.files["model.safetensors"] += b" "
    fill_cache([])
    with pytest.raises(simfl.InputError, match="files have changed"):
        key(study(checksum=written))

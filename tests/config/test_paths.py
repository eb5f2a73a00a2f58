"""Paths in a configuration are relative to its file."""

import json
import re
from pathlib import Path

import pytest
from msgspec import inspect, to_builtins

from moorage.compat.any_config import load_any_config
from moorage.config.load import load_configuration
from moorage.config.model import Configuration
from moorage.config.paths import is_path
from moorage.controllers.registry import CONTROLLERS
from moorage.errors import UserError
from moorage.plugins.registry import PLUGINS

PAIR = {"certFile": "@", "keyFile": "@"}
PROMETHEUS = {"bearerTokenFile": "@", "tls": PAIR | {"caFile": "@"}}
EVERY_PATH = {
    "client": {"kubeconfig": "@"},
    "shadow": {"report": "@"},
    "serving": {
        "tls": PAIR | {"certDir": "@"},
        "extraListeners": [{"tls": PAIR}],
        "authentication": {
            "kubeconfig": "@",
            "clientCaFile": "@",
            "requestHeader": {"clientCaFile": "@"},
        },
        "authorization": {"kubeconfig": "@"},
    },
    "scheduler": {
        "volcano": {"confFile": "@"},
        "extenders": [{"urlPrefix": "https://127.0.0.1", "tlsConfig": PAIR | {"caFile": "@"}}],
    },
    "controllers": {
        "settings": {
            name: {"args": {"prometheus": PROMETHEUS}}
            for name in ("vpa", "spd", "resourcerecommender")
        }
    },
}


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Writes a configuration in a folder below the working one."""
    monkeypatch.chdir(tmp_path)
    Path("etc").mkdir()

    def save(**document):
        head = {"apiVersion": "moorage/v1", "kind": "Configuration"}
        Path("etc/moorage.json").write_text(json.dumps(head | document))
        return Path("etc/moorage.json")

    return save


@pytest.mark.parametrize("load", [load_configuration, load_any_config])
def test_every_path_starts_at_the_file(saved, tmp_path, load):
    Path("etc/it").write_text("actions: allocate")
    written = json.dumps(EVERY_PATH).replace("@", "it")
    read = json.dumps(to_builtins(load(saved(**json.loads(written)))))
    assert '"it"' not in read
    assert read.count(f'"{tmp_path}/etc/it"') == written.count('"it"')


@pytest.mark.parametrize("path", ["", "/etc/kubeconfig", "~/.kube/config"])
def test_other_paths_stay(saved, path):
    assert load_configuration(saved(client={"kubeconfig": path})).client.kubeconfig == path


@pytest.mark.parametrize(
    ("document", "field"),
    [
        ({"client": {"kubeconfig": 1}}, "client.kubeconfig"),
        ({"scheduler": {"extenders": {"a": 1}}}, "scheduler.extenders"),
        ({"controllers": {"settings": {"vpa": []}}}, "controllers.settings.vpa"),
        ({"controllers": {"settings": []}}, "controllers.settings"),
    ],
)
def test_a_wrong_shape_is_still_named(saved, document, field):
    with pytest.raises(UserError, match=f"{field}: expected"):
        load_configuration(saved(**document))


def fields(info):
    for field in getattr(info, "fields", ()):
        yield field
        yield from fields(field.type)
    inner = (getattr(info, name, None) for name in ("type", "item_type", "value_type"))
    for each in filter(None, (*inner, *getattr(info, "types", ()))):
        yield from fields(each)


def test_every_key_that_sounds_like_a_path_is_declared_as_one():
    models = [Configuration, *(each.args_type for each in CONTROLLERS.values())]
    models += [plugin.Args for plugin in PLUGINS.values()]
    found = [field for model in models for field in fields(inspect.type_info(model))]
    paths = [f for f in found if re.search("(File|Dir|kubeconfig|report)$", f.encode_name)]
    assert len(paths) > 20
    assert [field.encode_name for field in paths if not is_path(field.type)] == []

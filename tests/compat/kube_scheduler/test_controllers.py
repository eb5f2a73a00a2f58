import json

import pytest

from moorage.compat.any_config import load_any_config


@pytest.mark.parametrize(
    ("plugins", "names"),
    [
        ({}, ()),
        ({"permit": {"enabled": [{"name": "Coscheduling"}]}}, ()),
        ({"multiPoint": {"enabled": [{"name": "CapacityScheduling"}]}}, ("elasticquota-warnings",)),
    ],
)
def test_kube_scheduler_runs_no_status_controller(plugins, names, tmp_path):
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    path = tmp_path / "scheduler.json"
    path.write_text(json.dumps(header | {"profiles": [{"plugins": plugins}]}))
    settings = load_any_config(path)
    assert (settings.controllers.run, settings.controllers.scope) == (names, "own")

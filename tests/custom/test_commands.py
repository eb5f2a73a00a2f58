"""How plugins are found and turned on."""

import json
import os
import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

from moorage import app
from moorage.cli import app as cli
from moorage.compat.any_config import load_any_config
from moorage.compat.volcano import command as volcano
from moorage.compat.volcano.translate import translate
from moorage.config.controllers import chosen_controllers
from moorage.config.engine import build_engine
from moorage.config.load import load_configuration, resolve_profiles
from moorage.errors import UserError
from moorage.plugins.volcano.framework.cycles import cycles_of
from tests.support.builders import node, pod

NATIVE = {"apiVersion": "moorage/v1", "kind": "Configuration"}
ONLY_B = '@policy.filter()\ndef f(pod, node): return node.name == "b"'
ONLY_A = ONLY_B.replace('"b"', '"a"')
CONTROLLER = '@policy.controller("v1", "Node")\ndef f(obj, client): pass'
NAMING = {"profiles": [{"plugins": {"mine": {}}}]}
CONF = {"actions": "enqueue, allocate", "tiers": [{"plugins": [{"name": "mine"}]}]}


@pytest.fixture
def saved(tmp_path):
    def save(document, name="config.json"):
        (tmp_path / name).write_text(json.dumps(document))
        return tmp_path / name

    return save


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def simulated(saved):
    def simulate(*flags, pods=None):
        cluster = saved([node("a"), node("b", "1"), *(pods or [pod("p", "1")])], "cluster.json")
        result = run("simulate", cluster, "-o", "json", *flags)
        return json.loads(result.stdout)["placements"], result.stderr

    return simulate


@pytest.mark.parametrize("scheduler", ["moorage", "volcano"])
def test_with_no_file_every_plugin_is_on(folder, simulated, scheduler):
    pods = [pod("p", "1", schedulerName=scheduler)]
    flag = f"--plugins-dir={folder(mine=ONLY_B, other=CONTROLLER)}"
    assert simulated(pods=pods)[0] == {"default/p": "a"}
    assert simulated(flag, pods=pods)[0] == {"default/p": "b"}


def test_with_a_file_only_those_that_it_names_are(folder, saved, simulated):
    flag = f"--plugins-dir={folder(mine=ONLY_B, other=ONLY_A)}"
    config = saved(NATIVE | {"scheduler": NAMING})
    assert simulated(flag, "--config", config)[0] == {"default/p": "b"}


def test_one_file_stands_in_for_its_folder(folder, simulated):
    home = folder(mine=ONLY_B, broken="1 / 0")
    assert simulated(f"--plugins-dir={home}/mine.py")[0] == {"default/p": "b"}


def test_a_simulation_fetches_once_has_a_date_and_calls_no_bind_hook(folder, simulated):
    text = """
        import sys
        @policy.fetch()
        async def load(): print("fetched", file=sys.stderr); return "b"
        @policy.filter()
        def f(pod, node, data, now): return node.name == data and now // 60 == 1893456000 // 60
        @policy.before_bind()
        @policy.after_bind()
        def g(pod, name): print("bound", file=sys.stderr)
    """
    dated = pod("p", "1")
    dated["metadata"]["creationTimestamp"] = "2030-01-01T00:00:00Z"
    placements, said = simulated(f"--plugins-dir={folder(mine=text)}", pods=[dated])
    assert placements == {"default/p": "b"}
    assert [line for line in said.splitlines() if "note" not in line] == ["fetched"]
    assert "the time starts at: 2030-01-01T00:00:01Z" in said
    assert "does not call: before_bind of mine, after_bind of mine" in said


def test_a_failed_fetch_ends_a_simulation(folder, simulated):
    text = "@policy.fetch()\ndef load(): raise OSError('no route')\n" + ONLY_B
    with pytest.raises(UserError, match=r"mine\.py: its fetch hook failed: line 3: OSError"):
        simulated(f"--plugins-dir={folder(mine=text)}")


def test_the_flag_wins_over_the_file_and_that_over_the_variable(tmp_path, saved, monkeypatch):
    for name in ("flag", "file", "variable"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "mine.py").write_text(f"from moorage import policy\n{ONLY_B}")
    monkeypatch.setenv("MOORAGE_PLUGINS_DIR", str(tmp_path / "variable"))

    def used(scheduler, flag=None):
        settings = load_configuration(saved(NATIVE | {"scheduler": NAMING | scheduler}), flag)
        [profile] = resolve_profiles(settings.scheduler, "")
        return os.path.relpath(profile.plugins["mine"].type.source.file, tmp_path)

    assert used({"pluginsDir": "file"}, tmp_path / "flag") == "flag/mine.py"
    assert used({"pluginsDir": "file"}) == "file/mine.py"
    assert used({}) == "variable/mine.py"


def scheduler_file(plugins, config=()):
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"plugins": plugins, "pluginConfig": list(config)}],
    }


MINE = {"enabled": [{"name": "mine", "weight": 7}]}
NONE = {"disabled": [{"name": "*"}]}


@pytest.mark.parametrize(
    "document", [NATIVE | {"scheduler": NAMING}, CONF, scheduler_file({"multiPoint": MINE})]
)
def test_check_and_convert(folder, saved, document):
    file, flag = saved(document), f"--plugins-dir={folder(mine=ONLY_B)}"
    with pytest.raises(UserError, match='there is no plugin "mine"'):
        run("config", "check", file)
    assert "a valid" in run("config", "check", file, flag).stdout
    converted = yaml.safe_load(run("config", "convert", file, flag).stdout)
    assert load_any_config(saved(converted, "new.json")) == load_any_config(
        file, plugins_dir=file.parent
    )


THREE_STAGES = f"""
class Settings(policy.Args):
    size: int = 1
{ONLY_B}
@policy.score()
def g(pod, node): return 1
@policy.order()
def h(pod): return 1
"""


@pytest.mark.parametrize(
    ("plugins", "stages", "weight"),
    [
        ({"multiPoint": MINE}, "queueSort filter score", 7),
        ({"multiPoint": MINE, "score": NONE}, "queueSort filter", 7),
        ({"multiPoint": MINE, "filter": {"disabled": [{"name": "mine"}]}}, "queueSort score", 7),
        ({"score": MINE | NONE}, "score", 7),
        ({"filter": MINE}, "filter", 1),
        ({"queueSort": MINE | NONE}, "queueSort", 1),
    ],
)
def test_kube_schedulers_file_says_where_a_plugin_runs(folder, saved, plugins, stages, weight):
    folder(mine=THREE_STAGES)
    file = saved(scheduler_file(plugins, [{"name": "mine", "args": {"size": 2}}]))
    settings = load_any_config(file, pytest.fail, plugins_dir=file.parent)
    [profile] = resolve_profiles(settings.scheduler, "")
    at = [stage for stage in ("queueSort", "filter", "score") if "mine" in profile.stages[stage]]
    choice = profile.plugins["mine"]
    assert (" ".join(at), choice.weight, choice.args.size) == (stages, weight, 2)
    assert "NodeResourcesFit" in profile.stages["filter"]


def of_controllers(**section):
    return NATIVE | {"controllers": section}


@pytest.mark.parametrize(
    ("files", "document", "message"),
    [
        ({"mine": CONTROLLER}, NATIVE | {"scheduler": NAMING}, "name it under controllers.run"),
        ({"mine": CONTROLLER}, CONF, "it is a controller"),
        (
            {"mine": '@policy.job_hook("valid")\ndef f(job): pass'},
            NATIVE | {"scheduler": NAMING},
            "name it in a Volcano tier",
        ),
        ({"mine": ONLY_B}, of_controllers(run=["mine"]), 'controller "mine" is not known'),
        ({"tide": CONTROLLER}, NATIVE, r"tide\.py: .*rename the file"),
        ({"mine": CONTROLLER.replace("Node", "nodes")}, NATIVE, r"line 2: .*names no kind"),
        (
            {"mine": CONTROLLER},
            of_controllers(settings={"mine": {"args": {"a": 1}}}),
            r"controllers\.settings\.mine\.args\.a: unknown key",
        ),
        (
            {"mine": THREE_STAGES},
            scheduler_file({"score": MINE}, [{"name": "mine", "args": {"sise": 2}}]),
            r'profiles\[0\]\.pluginConfig\[0\]\.args\.sise: .*did you mean "size"',
        ),
        ({"mine": ONLY_B}, {"predicates": []}, "is a Policy, which cannot name your plugins"),
    ],
)
def test_a_plugin_in_the_wrong_place(folder, saved, files, document, message):
    with pytest.raises(UserError, match=message):
        run("config", "check", saved(document), f"--plugins-dir={folder(**files)}")


def test_a_controller_runs_only_by_name(folder, saved, tmp_path):
    folder(mine=CONTROLLER)

    def names(path):
        return [choice.name for choice in chosen_controllers(load_configuration(path, tmp_path))]

    assert "mine" in names(None)
    assert "mine" not in names(saved(NATIVE))
    assert names(saved(of_controllers(run=["mine"]))) == ["mine"]


def test_an_empty_folder_is_a_mistake(tmp_path):
    with pytest.raises(UserError, match="holds no plugin"):
        run("run", f"--plugins-dir={tmp_path}")


async def test_a_deadline_that_would_cost_the_lease_is_refused(folder, saved, sandbox):
    scheduler = NAMING | {"pluginsDir": folder(mine=ONLY_B), "pluginDeadline": "8s"}
    top = {"client": {"kubeconfig": str(sandbox.kubeconfig)}, "leaderElection": {"enabled": True}}
    file = saved(NATIVE | top | {"scheduler": scheduler})
    with pytest.raises(UserError, match="would cost the Lease; make it less than 8s"):
        await app.build(load_configuration(file)).run()


def test_volcanos_command_takes_python_and_refuses_go(folder, saved, tmp_path):
    def engine(home):
        flags = volcano.FLAGS.parse([f"--plugins-dir={home}", f"--scheduler-conf={saved(CONF)}"])
        return build_engine(translate(flags, {}, pytest.fail).scheduler, clock=lambda: 0.0)

    [plugin] = cycles_of(engine(folder(mine=ONLY_B))).tiers.plugins
    assert plugin.source.file == str(tmp_path / "mine.py")
    (tmp_path / "go").mkdir()
    (tmp_path / "go" / "mine.so").write_bytes(b"\x7fELF")
    with pytest.raises(UserError, match=r"mine\.so: moorage cannot load a Go plugin"):
        engine(tmp_path / "go")


def test_an_installed_package_offers_a_plugin_by_its_entry_point(folder, saved, tmp_path):
    folder(shipped=ONLY_B, unused="1 / 0")
    info = tmp_path / "shipped-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: shipped\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[moorage.plugins]\nmine = shipped\nidle = unused\n")
    cluster = saved([node("a"), node("b", "1"), pod("p", "1")], "cluster.json")
    config = saved(NATIVE | {"scheduler": NAMING})
    command = [sys.executable, "-m", "moorage", "simulate", cluster, "-ojson", "--config", config]
    path = os.pathsep.join([str(tmp_path), *sys.path])
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path})
    assert json.loads(printed)["placements"] == {"default/p": "b"}

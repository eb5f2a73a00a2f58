import asyncio
import re
import time

import pytest
from structlog.testing import capture_logs

from moorage.compat.any_config import load_any_config
from moorage.compat.minimal import without_defaults
from moorage.compat.volcano.flags import FLAGS
from moorage.compat.volcano.translate import translate
from moorage.config.engine import build_engine
from moorage.config.load import parse_configuration
from moorage.errors import UserError
from moorage.plugins.volcano.framework.cycles import cycles_of
from moorage.runtime.engine_lock import EngineLock
from moorage.runtime.tasks import cancel
from moorage.scheduler.conf_watch import ConfWatch, reload_gauge
from tests.support.waiting import eventually

GANG = "actions: allocate\ntiers:\n- plugins:\n  - name: gang\n"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "scheduler.conf"


def read(file, text):
    file.write_text(text)
    warnings = []
    return load_any_config(file, warnings.append).scheduler.volcano.conf, warnings


def native(**volcano):
    header = {"apiVersion": "moorage/v1", "kind": "Configuration"}
    return parse_configuration(header | {"scheduler": {"volcano": volcano}}, "native")


def test_a_conf_reads_no_kind_that_the_drop_in_would_not(file):
    file.write_text(GANG)
    drop_in = translate(FLAGS.parse([f"--scheduler-conf={file}"]), {}, print)
    engines = (
        build_engine(c.scheduler, clock=time.monotonic) for c in (load_any_config(file), drop_in)
    )
    converted, expected = (engine.kinds for engine in engines)
    assert converted == expected


def test_volcanos_own_confs_convert_without_loss(upstream):
    paths = list((upstream / "volcano/examples").glob("*.conf"))
    assert len(paths) >= 5
    for path in paths:
        configuration = load_any_config(path, lambda _: None)
        assert parse_configuration(without_defaults(configuration), "converted") == configuration


def test_switches_arguments_and_metrics(file):
    conf, warnings = read(
        file,
        'actions: " enqueue ,allocate"\nmetrics: {tls.insecureSkipVerify: true}\ntiers:\n'
        "- plugins:\n  - {name: gang, enablePreemptable: false, enableJobOrder: null}\n"
        "  - {name: overcommit, arguments: {overcommit-factor: 2}}\n",
    )
    gang, overcommit = conf.tiers[0].plugins
    assert (conf.actions, warnings) == (("enqueue", "allocate"), [])
    assert (gang.switches, overcommit.arguments) == (
        {"enablePreemptable": False},
        {"overcommit-factor": 2},
    )
    assert conf.metrics == {"tls.insecureSkipVerify": "true"}


def test_a_conf_turns_on_no_controller_as_the_drop_in_runs_none(file):
    file.write_text("actions: allocate")
    assert load_any_config(file).controllers.run == ()


def test_no_tiers_means_no_plugins(file):
    assert read(file, "actions: allocate")[0].tiers == ()


@pytest.mark.parametrize(
    ("more", "warning"),
    [
        ("tier: []", 'tier is unknown and ignored; did you mean "tiers"?'),
        ("metrics: {elasticsearch.password: 0123}", "elasticsearch.password is not read as text"),
        ("  weight: 1", "tiers[0].weight is unknown"),
        ("    enableVictim: false", 'enableVictim is unknown and ignored; did you mean "enabledV'),
        ("    arguments: {a: 1}", 'gang: the argument "a" is unknown'),
        (
            "configurations: [{name: allocate, arguments: {a: 1}}]",
            'configurations[0]: allocate: the argument "a" is unknown',
        ),
        ("configurations: [{name: alocate}]", 'configurations[0]: "alocate" is unknown'),
        ("configurations: [{name: preempt}, {name: preempt}]", "[1]: only the first entry"),
        (
            "configurations: [{name: gangreclaim, arguments: {allowWholeBundle: 0.5}}]",
            '"allowWholeBundle" is ignored; write it as true or false',
        ),
    ],
)
def test_what_is_unknown_is_only_a_warning(file, more, warning):
    [found] = read(file, GANG + more)[1]
    assert found.startswith(str(file))
    assert warning in found


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("tiers: []", "actions: is required"),
        ("actions: allocate,", "a name is empty"),
        ("actions: [allocate]", "actions: expected text, found a list"),
        ("actions: alocate", 'did you mean "allocate"?'),
        (GANG + "    enableJobReady: 'no'", "tiers[0].plugins[0].enableJobReady: expected true or"),
        (GANG + "  - arguments: {}", "tiers[0].plugins[1].name: is required"),
        (GANG + "  - name: gnag", 'did you mean "gang"?'),
        (GANG + "  - priority", "tiers[0].plugins[1]: expected a mapping"),
        (GANG + "metrics: {tls: {insecureSkipVerify: true}}", "metrics.tls: expected"),
    ],
)
def test_mistakes(file, text, complaint):
    with pytest.raises(UserError, match=f"{re.escape(str(file))}.*{re.escape(complaint)}"):
        read(file, text)


def test_a_native_configuration_checks_the_file_that_it_names(file):
    with pytest.raises(UserError, match=f"{re.escape(str(file))}: no such file"):
        native(confFile=str(file))
    with pytest.raises(UserError, match="conf and confFile are both given"):
        native(confFile=str(file), conf={"actions": ["allocate"]})


async def test_each_edit_is_answered_once(file, monkeypatch):
    monkeypatch.setattr(ConfWatch, "pause", 0.001)
    file.write_text(GANG)
    engine = build_engine(native(confFile=str(file)).scheduler, clock=time.monotonic)

    async def answer(text):
        logged.clear()
        if text is None:
            file.unlink()
        else:
            file.write_text(text)
        await eventually(lambda: logged)
        return [line.get("err", line["event"]) for line in logged]

    with capture_logs() as logged:
        watch = asyncio.create_task(
            ConfWatch(
                file,
                engine.cluster.shared(EngineLock),
                engine.reload_file,
                lambda: None,
                reload_gauge(None),
            ).keep_warm()
        )
        for text, why in [("actions: [", "scheduler.conf:"), (None, "no such"), ("", "is empty")]:
            [said] = await answer(text)
            assert why in said
            assert cycles_of(engine).tiers.policy.actions == ("allocate",)
        assert "tier is unknown" in (await answer(GANG + "tier: 1"))[-1]
        assert await answer("actions: backfill") == ["Reloaded the conf"]
        assert cycles_of(engine).tiers.policy.actions == ("backfill",)
        await cancel(watch)

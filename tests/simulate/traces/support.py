"""Short ways to read and replay histories."""

from moorage.simulate.findings import Findings
from moorage.simulate.traces.table import parse_table
from tests.simulate.whatif.support import ask, gpu_node


def table(text, findings=None):
    findings = findings or Findings()
    trace = parse_table(text, "f.csv", findings)
    findings.raise_errors()
    return trace


def gpu_nodes(count, gpus=8):
    return [gpu_node(f"n{gpus}-{number}", gpus, cpu="64") for number in range(count)]


def replay(text, objects, scheduler=None, findings=None, **options):
    return ask(objects, scheduler, findings=findings, traces=[table(text)], replay=True, **options)


def times(outcome):
    """Each job's arrival, last start and end, to the second."""
    return {
        key.partition("/")[2]: tuple(t and round(t) for t in (e.arrived, e.started, e.finished))
        for key, e in outcome.answers.replay.jobs.items()
    }


def spy(seen):
    """For `prepare`: collect every object that the engine is shown, with its kind."""

    def prepare(engine):
        observe = engine.observe

        def recorded(kind, old, new):
            seen.extend((kind, each) for each in [new] if each is not None)
            observe(kind, old, new)

        engine.observe = recorded

    return prepare

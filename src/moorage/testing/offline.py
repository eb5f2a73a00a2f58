"""One plugin tried on manifests, with the engine that `moorage simulate` runs."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from moorage.config.load import default_configuration
from moorage.config.plugins import with_every_plugin
from moorage.custom.catalogue import Catalogue
from moorage.custom.runner import Runners
from moorage.custom.stages import Scores
from moorage.engine import PodInfo
from moorage.engine.engine import Engine
from moorage.errors import UserError
from moorage.files.documents import Document
from moorage.simulate.findings import Findings
from moorage.simulate.run import simulate
from moorage.simulate.volcano.detection import with_volcano_if_needed
from moorage.testing.builders import Manifest

_FETCH: Any = object()
_DEADLINE = "30s"  # so that a busy machine fails no test


@dataclass(frozen=True, kw_only=True)
class Result:
    """A pod goes by its name, or by `namespace/name` outside the namespace `default`."""

    placements: dict[str, str]  # its node
    refusals: dict[str, str]  # the message that its event would have
    scores: dict[str, dict[str, float]]  # the plugin's own, by node, if there was a choice
    evicted: list[str]


def place(
    plugin: str | os.PathLike[str],
    *manifests: Manifest,
    args: Mapping[str, Any] | None = None,
    now: datetime | None = None,
    data: Any = _FETCH,
) -> Result:
    """Schedule with the default plugins and this file. With `data`, its `fetch` is not called."""
    file = Path(plugin)
    if not file.is_file() or not (found := Catalogue(str(file)).in_folder):
        raise UserError(f"{file.absolute()}: it is no plugin; give the path of one .py file")
    if not found[file.stem].serves_tiers:
        raise UserError(f"{file}: it places no pods; try a controller with moorage_sandbox")
    if now is not None and now.tzinfo is None:
        raise UserError("now: give it a time zone, as with tzinfo=UTC")
    findings = Findings()
    documents = [Document(each, "manifest", n) for n, each in enumerate(manifests, 1)]
    settings = with_volcano_if_needed(default_configuration(), documents, findings)
    settings = with_every_plugin(settings, file, args)
    settings = replace(settings, scheduler=replace(settings.scheduler, plugin_deadline=_DEADLINE))
    scores: dict[str, dict[str, float]] = {}

    def prepare(engine: Engine) -> None:
        runners = engine.cluster.shared(Runners)
        if now is not None:
            engine.cluster.now = now.timestamp
        for runner in runners.all() if data is not _FETCH else ():
            runner.supply(data)
        scorers = {p for profile in engine.profiles.values() for p, _ in profile.scores}
        for scorer in scorers:
            if isinstance(scorer, Scores):
                scorer.on_scores = partial(_record, scores, engine)

    outcome = simulate(documents, settings, findings, seed=0, prepare=prepare)
    return Result(
        placements={_short(key): node for key, node in outcome.placements.items()},
        refusals={_short(key): message for key, message in outcome.unschedulable.items()},
        scores=scores,
        evicted=[_short(eviction.pod) for eviction in outcome.evictions],
    )


def _record(
    scores: dict[str, dict[str, float]],
    engine: Engine,
    pod: PodInfo,
    rows: NDArray[np.intp],
    given: Any,
) -> None:
    names = [engine.cluster.names[row] for row in rows.tolist()]
    values = np.broadcast_to(given, len(names)).tolist()
    scores[_short(pod.key)] = dict(zip(names, values, strict=True))


def _short(key: str) -> str:
    return key.removeprefix("default/")

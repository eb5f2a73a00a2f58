"""Reading a configuration file of any supported format."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from moorage.compat.flags import Warn
from moorage.compat.gardener import model as gardener_file
from moorage.compat.gardener.translate import translate as translate_gardener
from moorage.compat.kube_scheduler import model as scheduler_file
from moorage.compat.kube_scheduler import policy_model
from moorage.compat.kube_scheduler.flags import FLAGS
from moorage.compat.kube_scheduler.policy import apply_policy
from moorage.compat.kube_scheduler.translate import translate
from moorage.compat.volcano import flags as volcano_flags
from moorage.compat.volcano.conf import translate as translate_volcano
from moorage.compat.volcano.translate import election as volcano_election
from moorage.config import model as native
from moorage.config import volcano_file
from moorage.config.load import default_configuration, parse_configuration
from moorage.config.model import Configuration
from moorage.config.paths import with_absolute_paths
from moorage.errors import UserError, suggest
from moorage.files.documents import read_document
from moorage.files.text import printable


def _scheduler_file(document: Any, source: str, warn: Warn, folder: str = "") -> Configuration:
    file = scheduler_file.decode_file(document, source)
    return translate(file, FLAGS.parse([f"--config={source}", f"--plugins-dir={folder}"]), warn)


def _policy(document: Any, source: str, warn: Warn) -> Configuration:
    defaults = translate(scheduler_file.SchedulerFile(), FLAGS.parse([]), warn)
    return apply_policy(defaults, policy_model.decode_policy(document, source, warn), source, warn)


def _gardener_file(document: Any, source: str, warn: Warn) -> Configuration:
    return translate_gardener(gardener_file.decode_file(document, source, warn), source, warn)


# Another program's file means what it would to that program's drop-in with no other flag.
_READERS: dict[str, Callable[[Any, str, Warn], Configuration]] = {
    native.KIND: parse_configuration,
    scheduler_file.KIND: _scheduler_file,
    policy_model.KIND: _policy,
    gardener_file.KIND: _gardener_file,
}


def print_warning(message: str) -> None:
    print(f"moorage: warning: {printable(message)}", file=sys.stderr)


def load_any_config(
    path: Path | None, warn: Warn = print_warning, *, plugins_dir: Path | None = None
) -> Configuration:
    if path is None:
        return default_configuration()
    return identify_and_load(path, warn, plugins_dir=plugins_dir)[1]


def load_as_drop_in(path: Path, warn: Warn, plugins_dir: Path | None) -> Configuration:
    """A Volcano conf says nothing of election, so it gets the Lease of its program's flags."""
    kind, configuration = identify_and_load(path, warn, plugins_dir=plugins_dir)
    if kind != volcano_file.KIND:
        return configuration
    return replace(configuration, leader_election=volcano_election(volcano_flags.FLAGS.parse([])))


def identify_and_load(
    path: Path, warn: Warn = print_warning, *, plugins_dir: Path | None = None
) -> tuple[str, Configuration]:
    """The file's kind, and its meaning."""
    document = read_document(path, strict=True)
    folder = str(plugins_dir.absolute()) if plugins_dir else ""
    if volcano_file.is_conf(document):
        return volcano_file.KIND, translate_volcano(document, str(path), warn, folder)
    kind = _kind(document, str(path))
    if kind == scheduler_file.KIND:
        return kind, _scheduler_file(document, str(path), warn, folder)
    if kind == native.KIND:
        document = with_absolute_paths(document, path, plugins_dir)
    elif plugins_dir is not None:
        raise UserError(
            f"--plugins-dir: {path} is a {kind}, which cannot name your plugins; "
            "run moorage config convert on it, and name them in the result"
        )
    return kind, _READERS[kind](document, str(path), warn)


def _kind(document: Any, source: str) -> str:
    if isinstance(document, dict) and policy_model.is_policy(document):
        return policy_model.KIND
    kind = document.get("kind") if isinstance(document, dict) else None
    if not isinstance(kind, str):
        raise UserError(
            f"{source}: not a configuration; it needs a kind, one of: {', '.join(_READERS)}"
        )
    if kind not in _READERS:
        fix = "extract the file that it holds" if kind == "ConfigMap" else suggest(kind, _READERS)
        raise UserError(f'{source}: kind: "{printable(kind)}" is not a configuration; {fix}')
    return kind

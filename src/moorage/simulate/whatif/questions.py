"""What the command line asks, checked before any work is done."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from moorage.api import selectors
from moorage.errors import UserError, suggest
from moorage.files.documents import SUFFIXES, Document, read_documents
from moorage.simulate.clock import span
from moorage.simulate.findings import Findings
from moorage.simulate.world import MOST_NEW_NODES

WAIT_FIGURES = {"mean": "mean", "median": "median", "p95": "95th percentile", "longest": "longest"}

_NODES_SUGGESTED = 5


@dataclass(frozen=True)
class MoreNodes:
    count: int
    like: str  # a node's name, or a file's
    documents: Sequence[Document] | None  # the file's
    flag: str = "--add-nodes"


@dataclass(frozen=True)
class MaxWait:
    figure: str  # of `WAIT_FIGURES`
    seconds: float
    text: str


@dataclass(frozen=True)
class NodeChoice:
    text: str
    selector: selectors.Selector | None  # None if the text is a node's name


@dataclass(frozen=True)
class Questions:
    more_nodes: Sequence[MoreNodes] = ()
    removals: Sequence[NodeChoice] = ()
    drains: Sequence[NodeChoice] = ()
    added: Sequence[Document] = ()
    how_many: Sequence[Document] = ()
    replay: bool = False
    until: float | None = None
    how_many_nodes: MoreNodes | None = None  # whose count is to be found
    max_wait: MaxWait | None = None

    def __bool__(self) -> bool:
        return any(vars(self).values())


def parse_questions(
    *,
    add_nodes: Sequence[str] = (),
    remove_nodes: Sequence[str] = (),
    drain: Sequence[str] = (),
    add: Sequence[Path] = (),
    how_many: Path | None = None,
    replay: bool = False,
    until: str | None = None,
    how_many_nodes: str | None = None,
    max_wait: str | None = None,
) -> Questions:
    if until is not None and not replay:
        raise UserError("--until ends a replay; add --replay")
    if max_wait is not None and not (replay and how_many_nodes):
        raise UserError("--max-wait needs both --replay and --how-many-nodes; add them")
    try:
        end = None if until is None else span(until, "--until")
        bound = None if max_wait is None else _max_wait(max_wait)
    except ValueError as error:
        raise UserError(str(error)) from None
    return Questions(
        [_more_nodes(text) for text in add_nodes],
        [choice for text in remove_nodes for choice in _node_choices(text, "--remove-nodes")],
        [choice for text in drain for choice in _node_choices(text, "--drain")],
        _read(add, "--add"),
        _read([how_many] if how_many else [], "--how-many"),
        replay,
        end,
        None if how_many_nodes is None else _nodes_like(how_many_nodes, 0, "--how-many-nodes"),
        bound,
    )


def no_such_node(flag: str, name: str, names: Sequence[str]) -> UserError:
    fix = suggest(name, difflib.get_close_matches(name, names, n=_NODES_SUGGESTED, cutoff=0))
    return UserError(f'{flag}: the input has no node "{name}"; {fix}')


def _more_nodes(text: str) -> MoreNodes:
    like, _, count = text.rpartition("=")
    if not like or not re.fullmatch("[0-9]{1,9}", count):
        fix = "write NODE=COUNT or FILE=COUNT, such as node-a=3"
        raise UserError(f'--add-nodes: "{text}" does not say how many of what; {fix}')
    if int(count) > MOST_NEW_NODES:
        raise UserError(f"--add-nodes: {text}: the limit is {MOST_NEW_NODES:,}; ask for fewer")
    return _nodes_like(like, int(count), "--add-nodes")


def _nodes_like(like: str, count: int, flag: str) -> MoreNodes:
    is_file = "/" in like or like.lower().endswith(SUFFIXES)
    return MoreNodes(count, like, _read([Path(like)], flag) if is_file else None, flag)


def _max_wait(text: str) -> MaxWait:
    figure, _, bound = text.rpartition("=")
    if figure and figure not in WAIT_FIGURES:
        raise UserError(
            f'--max-wait: "{figure}" is not known; {suggest(figure, list(WAIT_FIGURES))}'
        )
    return MaxWait(figure or "longest", span(bound, "--max-wait"), bound.strip())


def _node_choices(text: str, flag: str) -> list[NodeChoice]:
    if not re.search("[=!(<>/]", text):
        return [NodeChoice(name.strip(), None) for name in text.split(",")]
    try:
        return [NodeChoice(text, selectors.parse(text))]
    except selectors.SelectorError as error:
        raise UserError(f"{flag}: {error}") from None


def _read(paths: Sequence[Path], flag: str) -> list[Document]:
    findings = Findings()
    documents = list(read_documents(paths, lambda error: findings.error(f"{flag}: {error}")))
    findings.raise_errors()
    if paths and not documents:
        raise UserError(f"{flag}: {paths[0]}: is empty; check the path")
    return documents

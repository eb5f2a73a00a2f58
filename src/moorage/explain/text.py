"""An explanation for a person to read."""

from collections.abc import Iterator, Sequence

from moorage.explain.model import Explanation, Filtering, GangStanding, Held, Share, Turn
from moorage.files.text import printable

_MOST_ROWS = 10
_STATES = {
    "active": "ready for its turn",
    "backoff": "resting after a failed attempt",
    "unschedulable": "parked until something changes",
    "busy": "being worked on",
}


def as_text(found: Explanation) -> str:
    sections = (lines for lines in _sections(found) if lines)
    return "\n\n".join("\n".join(map(printable, lines)) for lines in sections)


def _sections(found: Explanation) -> Iterator[list[str]]:
    yield [f"{found.kind} {found.name} {found.message}"]
    yield _titled("Nearest fixes", [[fix.message] for fix in found.fixes])
    if found.gang:
        yield _gang(found.gang)
    if found.filtering:
        yield _removed(found.filtering, "" if found.filtering.pod == found.name else "for")
        yield _scores(found.filtering)
    for share in found.shares:
        yield _share(share)
    victims = [
        [each.pod, f"on {each.node}", f"priority {each.priority}", "leaving" * each.leaving]
        for each in found.victims
    ]
    yield _titled("Victims", victims, found.victim_count)
    if found.preemption and not victims:
        yield [f"Preemption: {found.preemption}"]
    yield _titled("Held room", [_held(each) for each in found.holds])
    if found.turn:
        yield [_turn(found.turn)]
    yield [f"Note: {note}" for note in found.notes]


def _gang(gang: GangStanding) -> list[str]:
    facts = [
        "no such PodGroup" if gang.min_member is None else f"minMember {gang.min_member}",
        f"{gang.placed:,} placed",
        f"{gang.waiting:,} waiting",
        *([f"{gang.gated:,} gated"] if gang.gated else []),
        *([f"phase {gang.phase}"] if gang.phase else []),
    ]
    title = f"Gang {gang.name} ({gang.api_group}): {', '.join(facts)}"
    return _titled(title, [[pod, f"on {node}"] for pod, node in gang.placements.items()]) or [title]


def _removed(nodes: Filtering, subject: str) -> list[str]:
    whose = f" {subject} {nodes.pod} alone" if subject else ""
    title = f"Nodes{whose}: {nodes.feasible:,} of {nodes.nodes:,} pass the filters"
    rows = [
        [
            each.plugin,
            f"{each.count:,} {each.reason}",
            ", ".join(each.examples + ["..."] * (each.count > len(each.examples))),
        ]
        for each in nodes.removed
    ]
    return [title, *_table(rows)]


def _scores(nodes: Filtering) -> list[str]:
    if not (best := nodes.best):
        return []
    rows = [[name, *(f"{n.plugins[name]:g}" for n in best)] for name in best[0].plugins]
    ends = [["total", *(f"{n.total:g}" for n in best)], ["rank", *(str(n.rank) for n in best)]]
    return ["Scores", *_table([["", *(each.node for each in best)], *rows, *ends])]


def _share(share: Share) -> list[str]:
    names = ("deserved", "capability") if share.kind == "Queue" else ("min", "max")
    rows = [
        [name, share.used.get(name, "0"), share.deserved.get(name, "-"), share.limit.get(name, "-")]
        for name in sorted(share.used | share.deserved | share.limit)
    ]
    return [f"{share.kind} {share.name}", *_table([["", "used", *names], *rows] if rows else [])]


def _held(held: Held) -> list[str]:
    why = "nominated" if held.nominated else f"gang {held.gang} is gathering room"
    return [held.node, f"for {held.pod}", "it is moving here" if held.moving else why]


def _turn(turn: Turn) -> str:
    place = f"number {turn.ahead + 1:,} of {turn.waiting:,} waiting"
    return f"Turn: {place}, {_STATES.get(turn.state, turn.state)}, {turn.attempts:,} attempt(s)"


def _titled(title: str, rows: Sequence[Sequence[str]], count: int = 0) -> list[str]:
    more = max(count, len(rows)) - _MOST_ROWS
    rest = [f"  and {more:,} more"] if more > 0 else []
    return [title, *_table(rows[:_MOST_ROWS]), *rest] if rows else []


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]

"""Feature gates: named switches, written `A=true,B=false`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from moorage.api.booleans import BOOLEANS
from moorage.errors import UserError, suggest

_WHOLE_STAGES = {"alpha": "AllAlpha", "beta": "AllBeta"}


@dataclass(frozen=True)
class Gate:
    name: str
    default: bool
    stage: Literal["alpha", "beta", "ga", "deprecated"]
    locked: bool = False


def parse(text: str) -> dict[str, bool]:
    """Read a `--feature-gates` value. A gate given twice takes its last value."""
    chosen = {}
    for entry in filter(str.strip, text.split(",")):
        name, _, value = (part.strip() for part in entry.partition("="))
        if value not in BOOLEANS:
            raise UserError(f'feature gate "{entry.strip()}": write {name}=true or {name}=false')
        chosen[name] = BOOLEANS[value]
    return chosen


class FeatureGates(Mapping[str, bool]):
    """The value of every known gate. Asking for an unknown one is a `KeyError`."""

    def __init__(self, known: Iterable[Gate], chosen: Mapping[str, bool]) -> None:
        gates = {gate.name: gate for gate in known}
        names = [*gates, *_WHOLE_STAGES.values()]
        for name, value in chosen.items():
            if name not in names:
                raise UserError(f'feature gate "{name}" is not known; {suggest(name, names)}')
            if name in gates and gates[name].locked and value != gates[name].default:
                state = "on" if gates[name].default else "off"
                raise UserError(f"feature gate {name} is always {state}; remove it")
        self._values = {name: _value(gate, chosen) for name, gate in gates.items()}

    def __getitem__(self, name: str) -> bool:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def _value(gate: Gate, chosen: Mapping[str, bool]) -> bool:
    if gate.locked:
        return gate.default
    whole_stage = chosen.get(_WHOLE_STAGES.get(gate.stage, ""), gate.default)
    return chosen.get(gate.name, whole_stage)

"""Checks what hooks return, and puts it in the engine's terms."""

import math
import numbers
import reprlib
from typing import Any, NoReturn

import numpy as np

from moorage.custom.failures import WrongAnswer
from moorage.engine.cache.arrays import Floats
from moorage.engine.framework.plugin import MAX_SCORE

_LONGEST_REASON = 200


def _wrong(answer: Any, wanted: str) -> NoReturn:
    raise WrongAnswer(f"returned {reprlib.repr(answer)}; return {wanted}")


def reason(answer: Any, default: str) -> str:
    """Empty if the hook allows it."""
    if answer is None or isinstance(answer, bool | np.bool_):
        return "" if answer is None or answer else default
    if not isinstance(answer, str) or not answer.strip():
        _wrong(answer, "None or True to allow, and a reason or False to refuse")
    return " ".join(answer.split())[:_LONGEST_REASON]


def yes_or_no(answer: Any) -> bool:
    if not isinstance(answer, bool | np.bool_):
        _wrong(answer, "True or False")
    return bool(answer)


def sort_key(answer: Any) -> tuple[float, ...]:
    parts = answer if isinstance(answer, tuple) else (answer,)
    if not all(isinstance(part, numbers.Real) and not math.isnan(part) for part in parts):
        _wrong(answer, "a number, or a tuple of numbers")
    return tuple(map(float, parts))


def one_score(answer: Any) -> float:
    if type(answer) not in (float, int) and not isinstance(answer, numbers.Real):
        _wrong(answer, "a number")
    return float(answer)


def delay(answer: Any) -> float | None:
    is_number = isinstance(answer, numbers.Real) and not isinstance(answer, bool)
    if answer is not None and not (is_number and 0 < answer < math.inf):
        _wrong(answer, "None, or the seconds after which to call it again")
    return None if answer is None else float(answer)


def checked_scores(scores: Floats, *, any_range: bool) -> Floats:
    good = np.isfinite(scores) if any_range else (scores >= 0) & (scores <= MAX_SCORE)
    if not good.all():
        wanted = "a finite number" if any_range else 'from 0 to 100, or declare best="highest"'
        _wrong(scores[~good].item(0), wanted)
    return scores


def array(answer: Any, length: int, kinds: str, wanted: str) -> Floats:
    """`kinds` are NumPy's letters for the types that will do."""
    values = np.asarray(answer)
    if values.shape != (length,) or values.dtype.kind not in kinds:
        _wrong(answer, f"an array with {wanted} for each of the {length} nodes")
    return values.astype(np.float64)


def among(answer: Any, offered: dict[Any, Any]) -> list[Any]:
    """The objects behind the views that a hook picked from those it was given."""
    try:
        return [offered[view] for view in answer]
    except (KeyError, TypeError):
        _wrong(answer, "a list of some of the pods that it was given")

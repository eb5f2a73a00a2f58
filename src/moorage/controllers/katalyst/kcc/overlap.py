"""Whether one node could match two label selectors."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, groupby, product

from moorage.api.selectors import Requirement, Selector, combine, matches

_LONGEST_VALUE = 63


def overlapping(selectors: Mapping[str, Selector]) -> Iterator[tuple[str, str, dict[str, str]]]:
    """The names of each two that overlap, in order, with their `common_labels`."""
    # Most selectors differ in the value of one label, which spares comparing all with all.
    pins = {
        name: {each.key: each.values for each in selector if each.operator == "In"}
        for name, selector in selectors.items()
    }
    uses = Counter(key for keys in pins.values() for key in keys)
    key = max(uses, key=uses.__getitem__, default="")
    by_value: defaultdict[str, set[str]] = defaultdict(set)
    for name, values in pins.items():
        for value in values.get(key, ()):
            by_value[value].add(name)
    pairs = {pair for names in by_value.values() for pair in combinations(sorted(names), 2)}
    unpinned = (name for name, values in pins.items() if key not in values)
    pairs |= {(min(pair), max(pair)) for pair in product(unpinned, pins) if pair[0] != pair[1]}
    for first, second in sorted(pairs):
        if (labels := common_labels(selectors[first], selectors[second])) is not None:
            yield first, second, labels


def common_labels(first: Selector, second: Selector) -> dict[str, str] | None:
    """Labels that match both, or None if there can be none. The answer is exact."""
    labels = {}
    for key, group in groupby(combine(first, second), lambda requirement: requirement.key):
        requirements = combine(_with_tightest_bounds(list(group)))
        for value in _worth_trying(requirements):
            if matches(requirements, {} if value is None else {key: value}):
                break
        else:
            return None
        if value is not None:
            labels[key] = value
    return labels


def _with_tightest_bounds(requirements: Sequence[Requirement]) -> Selector:
    kept = [r for r in requirements if r.operator not in ("Gt", "Lt")]
    for operator, tightest in (("Gt", max), ("Lt", min)):
        if bounds := [r for r in requirements if r.operator == operator]:
            kept.append(tightest(bounds, key=lambda r: int(r.values[0])))
    return tuple(kept)


def _worth_trying(requirements: Sequence[Requirement]) -> Iterator[str | None]:
    """If any value of one label satisfies them all, one of these does. None is its absence."""
    for requirement in requirements:
        if requirement.operator == "In":
            yield from requirement.values
            return
    yield None
    if any(r.operator == "DoesNotExist" for r in requirements):
        return
    # No label's value is negative, and of n + 1 numbers in a row only n can be excluded.
    least = max((int(r.values[0]) + 1 for r in requirements if r.operator == "Gt"), default=0)
    excluded = sum(len(r.values) for r in requirements if r.operator == "NotIn")
    above = min((int(r.values[0]) for r in requirements if r.operator == "Lt"), default=2**63)
    numbers = range(least, min(least + excluded + 1, above))
    # Bounds may leave fewer numbers than that, but "07" is 7 to a bound and not to an exclusion.
    for zeros in range(min(excluded, _LONGEST_VALUE) + 1):
        spelt = ("0" * zeros + str(number) for number in numbers)
        yield from (value for value in spelt if len(value) <= _LONGEST_VALUE)

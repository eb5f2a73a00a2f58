import random
import re

import pytest

from moorage.plugins.volcano.framework.network.patterns import Names

ATOMS = ("a", "b", "-", "1", ".", r"\d", r"\W", "[^a]", "[a-b]", "(?i:A)")
ANCHORS = ("^", "$", r"\b", r"\B", r"\A", r"\Z")
REPEATS = ("", "", "", "*", "+", "?", "*?", "{2}", "{1,2}", "{2,}")


def matching(pattern, names):
    return [names[place] for place in Names(names).matching(pattern, lambda steps: None)]


def random_pattern(generator, depth):
    def part():
        draw = generator.random()
        if draw < 0.15:
            return generator.choice(ANCHORS)
        nested = draw < 0.4 and depth
        atom = f"({random_pattern(generator, depth - 1)})" if nested else generator.choice(ATOMS)
        return atom + generator.choice(REPEATS)

    sizes = [generator.randint(0, 3) for _ in range(generator.choice((1, 1, 2)))]
    return "|".join("".join(part() for _ in range(size)) for size in sizes)


@pytest.mark.parametrize("seed", range(5))
def test_the_same_names_match_as_with_re(seed):
    generator = random.Random(seed)
    for _ in range(200):
        count = generator.randint(0, 12)
        names = [
            "".join(generator.choices("ab-1", k=generator.randint(1, 5))) for _ in range(count)
        ]
        pattern = generator.choice(("{}", "^(?:{})$")).format(random_pattern(generator, 2))
        assert matching(pattern, names) == [n for n in names if re.search(pattern, n)], pattern


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(a|aa)*$", "^" + "a*" * 30 + "$"])
def test_no_pattern_backtracks(pattern):
    assert matching(pattern, ["a" * 62 + "b", "a" * 63]) == ["a" * 63]

import random

import numpy as np
import pytest

from moorage.engine.placement.batching.node_groups import NodeGroups


@pytest.mark.parametrize("seed", range(20))
def test_it_draws_as_a_search_of_every_row_would(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    rows = np.array(sorted(rng.sample(range(60), 40)))
    traits = numbers.integers(-1, 1, (rng.randrange(4), len(rows))) * rng.choice([1, 2**40])
    merit = numbers.integers(5, 8, len(rows)) * rng.choice([1, 10**6])
    apart = np.array(rng.sample(range(70), 6))
    groups = NodeGroups(rows, traits, [apart], merit)
    merit_of = dict(zip(rows.tolist(), merit.tolist(), strict=True))
    group_of = {row: row if row in apart else tuple(traits[:, n]) for n, row in enumerate(merit_of)}

    def leaders(head):
        members = [row for row in merit_of if group_of[row] == group_of[head]]
        return [row for row in members if merit_of[row] == max(map(merit_of.get, members))]

    for turn in range(50):
        heads = groups.heads.tolist()
        assert len({group_of[head] for head in heads}) == len(heads) == len({*group_of.values()})
        assert all(head in leaders(head) for head in heads)
        chosen = rng.sample(range(len(heads)), min(len(heads), rng.randrange(1, 5)))
        ties = sorted(row for group in chosen for row in leaders(heads[group]))
        drawn = groups.draw(np.array(chosen), random.Random(turn))
        assert drawn == ties[random.Random(turn).randrange(len(ties))]
        group_of[drawn] = drawn

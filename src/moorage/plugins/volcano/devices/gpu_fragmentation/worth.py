"""What room on a card is worth: how much of it the mix of pods can be expected to fill."""

import numpy as np

from moorage.engine.cache.arrays import Floats, Ints
from moorage.plugins.volcano.devices.gpu_fragmentation.columns import WHOLE

# Room stays empty unless one of this many pods fits it. With no limit, one rare small size would
# make every sliver look useful.
_CHANCES = 10


def worth_by_room(needs: Ints, shares: Floats) -> Floats:
    """For each room from 0 to `WHOLE`, if pods of these needs come in these shares."""
    worth, step = np.zeros(WHOLE + 1), int(needs.min())
    for start in range(step, WHOLE + 1, step):  # no room depends on one less than a step below
        rooms = np.arange(start, min(start + step, WHOLE + 1))
        left = rooms[:, None] - needs
        fitting = (left >= 0) * shares
        chance = fitting.sum(axis=1)
        filled = (fitting * (needs + worth[np.maximum(left, 0)])).sum(axis=1) / chance
        worth[rooms] = filled * (1 - (1 - chance) ** _CHANCES)
    return worth

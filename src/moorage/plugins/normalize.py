"""Score scaling that several plugins share."""

import numpy as np

from moorage.engine.cache.arrays import Ints, highest
from moorage.engine.framework.plugin import MAX_SCORE


def share_of_best(raw: Ints) -> Ints:
    """Scale so that the highest raw score becomes 100."""
    best = highest(raw)
    return raw * MAX_SCORE // best if best else np.zeros_like(raw)

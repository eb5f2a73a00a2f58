import gc

import pytest

from moorage.simulate.run import rare_collections


def test_the_collector_is_left_as_it_was_found_even_after_an_error():
    before = gc.get_threshold()
    with pytest.raises(LookupError), rare_collections():
        raise LookupError(during := gc.get_threshold())
    assert during > before == gc.get_threshold()

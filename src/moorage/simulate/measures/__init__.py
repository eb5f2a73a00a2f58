"""From the history of a run to its figures."""

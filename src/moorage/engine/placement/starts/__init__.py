"""When waiting jobs are likely to start. None of this is in the path of a decision."""

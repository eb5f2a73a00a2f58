"""When waiting jobs are likely to start. Only `arrivals` is in the path of a decision."""

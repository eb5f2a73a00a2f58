"""What a cluster did over a period, as a file."""

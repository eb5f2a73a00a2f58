"""What `moorage record` wrote, as input."""

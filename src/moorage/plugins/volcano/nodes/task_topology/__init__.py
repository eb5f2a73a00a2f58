"""The plugin task-topology: which roles of a job should share nodes."""

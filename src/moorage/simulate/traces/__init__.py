"""Job histories, as a batch system keeps them: read from files, and made into pods."""

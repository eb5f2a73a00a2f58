"""Elastic quotas: a guaranteed share, a ceiling, and borrowing in between."""

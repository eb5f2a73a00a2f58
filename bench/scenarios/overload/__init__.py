"""Inputs that ask for far more work than real ones, and what they do to other tenants."""

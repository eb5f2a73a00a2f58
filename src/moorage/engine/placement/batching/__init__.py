"""Shortcuts for consecutive pods of one shape.

They must choose the very node that a full attempt would, with the same random draws.
"""

"""Users' plugins: finding them, calling them safely, and presenting them to the engine.

A plugin is a Python file of hooks, written against `moorage.policy`. `stages` and `job_stages`
build a class with just the stages that the file has hooks for. Every call goes through a `Runner`,
on another thread and under a deadline, and sees only read-only views. A hook that fails, stalls or
answers wrongly makes pods wait with a message, and never stops the process.
"""

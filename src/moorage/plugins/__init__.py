"""The built-in scheduling rules, one to a file or package.

Each is a `Plugin` that inherits the stages that it serves (see `engine.framework.plugin`), and
`registry.py` lists them. A plugin does no I/O, takes the time from the cluster, and answers for all
nodes in one call. Whatever it remembers of pods or nodes belongs in an `Index`, which the cluster
keeps right when a plan is rolled back.
"""

"""Why a pod or a gang waits, and what would help.

Every answer comes from `Engine.propose` and `Engine.view`, so it is what the engine would do. A fix
is offered only after it has worked in a trial. Asking changes nothing in the engine.
"""

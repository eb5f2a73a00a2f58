"""Volcano's plugins that filter and score nodes.

They serve the engine's own stages, under the same contracts as any plugin. `predicates` and
`nodeorder` only configure Kubernetes' rules, which keep their one home in `plugins/`. A switch or a
weight may turn a rule off, but no conf turns off the checks of resources and claims.
"""

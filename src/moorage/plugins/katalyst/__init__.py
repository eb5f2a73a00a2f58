"""Rules that follow what Katalyst's controllers write on nodes and CustomNodeResources (CNRs).

They make those annotations and taints count where Katalyst's own webhook and scheduler do not run.
They are off by default, and never apply again what the webhook has already applied.
"""

"""Scores nodes by the GPU capacity that a placement would strand.

Free GPU capacity is stranded if the pods that the cluster usually runs could not use it: too little
is left, or too little CPU or memory beside it. `mix` samples those pods, and `stranding` scores
against the sample. It is only a score, and never keeps a pod off a node.
"""

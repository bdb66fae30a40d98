"""The judge's side of `sce eval`: someone else's kernel as a candidate.

The candidate's code runs only in a confined process, sce_judge.host. Nothing here imports it, and
nothing that the host says decides whether an output is right.
"""

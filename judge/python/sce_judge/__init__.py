"""The judge's own process: it holds the expected values and gives the verdicts.

`worker` serves the requests of judge/judge.h. Candidates never run here, but in a runner
process that shares only the arena.
"""

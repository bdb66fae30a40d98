#!/bin/sh
# The batch script of every Slurm job. What to run comes as arguments, so no shell parses a path.
exec "$@" "$SLURM_JOB_ID"

"""The process that someone else's kernel runs in. sce_judge.foreign starts it, confined.

It shares only the arena with the judge. A request is a pickled dict, and a reply a line of JSON. A
reply with `reason` and `detail` holds something against the candidate.
"""

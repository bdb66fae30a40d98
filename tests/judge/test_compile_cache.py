"""The cache of compiled baselines has a bound, and is never emptied under a judge."""

import os

from sce_judge.compile_cache import held


def test_only_a_cache_that_is_too_large_and_not_in_use_is_emptied(tmp_path):
    entry = tmp_path / "inductor" / "graphs" / "entry"
    entry.parent.mkdir(parents=True)
    entry.write_bytes(bytes(100))

    def survives(most_bytes):
        os.utime(tmp_path / "inductor.lock", (0, 0))
        held(tmp_path / "inductor", most_bytes).close()
        return entry.exists()

    with held(tmp_path / "inductor"):
        assert survives(99)
    assert survives(100)
    assert not survives(99)

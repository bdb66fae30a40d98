import pytest

from sce_judge.screen import shares_of_steps


def test_steps_add_up_to_the_whole_call_without_their_stamps_or_a_stray_call():
    true_ms = [0.010, 0.002, 0.040]
    stamped = [each + 0.001 for each in true_ms]
    disturbed = [stamped[0], 0.5, stamped[2]]
    assert shares_of_steps([stamped, disturbed, stamped], sum(true_ms)) == pytest.approx(true_ms)


@pytest.mark.parametrize("whole_ms", [0.5, 9.0])
def test_a_stray_time_of_the_whole_hardly_moves_the_steps(whole_ms):
    shares = shares_of_steps([[1.0, 0.001]], whole_ms)
    assert shares[0] == pytest.approx(1, abs=0.004)
    assert 0 < shares[1] <= 0.001

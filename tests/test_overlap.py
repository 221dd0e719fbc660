import threading

import pytest

from stream_linreg.overlap import overlapped


def test_a_job_runs_while_the_next_is_drawn_and_no_further_ahead():
    drawn, finished = [threading.Event() for _ in range(6)], []

    def jobs():
        for number in range(5):
            assert len(finished) >= number - 1
            drawn[number].set()
            yield lambda number=number: (drawn[number + 1].wait(30), finished.append(number))[0] and number
        drawn[5].set()

    assert list(overlapped(jobs())) == finished == [0, 1, 2, 3, 4]


def test_results_come_before_the_error_of_a_later_draw():
    results = []
    with pytest.raises(ValueError, match="three"):
        results.extend(overlapped(int(text).bit_length for text in ("1", "2", "three")))
    assert results == [1, 2]

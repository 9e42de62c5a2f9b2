import threading

import pytest

from funkrec.core.parallel import parallel_map, thread_count


def test_results_keep_their_order():
    assert parallel_map(abs, range(-50, 0), 4) == list(range(50, 0, -1))


def test_the_earliest_error_is_raised():
    with pytest.raises(ValueError, match="'x'"):
        parallel_map(int, ["1", "x", "y"], 3)


def test_a_map_inside_a_busy_one_starts_no_threads():
    def inner_threads(_):
        return set(parallel_map(lambda _: threading.get_ident(), range(999), 4))

    assert [len(found) for found in parallel_map(inner_threads, range(4), 2)] == [1] * 4


def test_the_environment_sets_the_default(monkeypatch):
    monkeypatch.setenv("FUNKREC_THREADS", "7")
    assert (thread_count(), thread_count(3)) == (7, 3)
    monkeypatch.setenv("FUNKREC_THREADS", "many")
    with pytest.raises(ValueError, match="FUNKREC_THREADS"):
        thread_count()

import pytest

from mimseg._parallel import thread_map


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_results_are_in_order(n_jobs):
    assert thread_map(lambda i: -i, range(500), n_jobs) == [-i for i in range(500)]


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_the_first_error_is_raised_and_stops_the_work(n_jobs):
    started = []

    def fail(i):
        started.append(i)
        if i >= 5:
            raise IndexError(i)

    with pytest.raises(IndexError, match=r"^5$"):
        thread_map(fail, range(500), n_jobs)
    assert len(started) <= 5 + n_jobs

from dataclasses import replace

import numpy as np
import pytest

from mimseg.learning import search, ucb


def hill(alpha):
    """Peaks at a unary weight of 0.8, with most of the rest on the first metric."""
    return -4 * (alpha[0] - 0.8) ** 2 - (alpha[1] - 0.8) ** 2


@pytest.mark.parametrize("strategy", ucb.STRATEGIES)
@pytest.mark.parametrize("budget", [1, 2, 5, 9])
def test_the_budget_is_spent_on_distinct_candidates(strategy, budget):
    sizes = []
    trace = search(
        hill, 3, budget, strategy=strategy, random_state=0, on_batch=lambda n, _: sizes.append(n)
    )
    assert len(np.unique(trace.alphas, axis=0)) == len(trace.scores) == sum(sizes) == budget
    assert trace.scores.tolist() == [hill(alpha) for alpha in trace.alphas]
    assert trace.scores[trace.best] == trace.scores.max()
    np.testing.assert_allclose(trace.alphas[0], [0.5, 1 / 3, 1 / 3, 1 / 3])
    np.testing.assert_allclose(trace.alphas[:, 1:].sum(axis=1), 1)
    assert trace.alphas.min() > 0 and trace.alphas.max() < 1


@pytest.mark.parametrize("n_metrics", [1, 6])
def test_equal_scores_leave_equal_weights(n_metrics):
    trace = search(lambda alpha: 0.25, n_metrics, 9, random_state=0)
    assert (len(trace.scores), trace.best) == (9, 0)


def test_no_batch_starts_after_the_time_is_up():
    assert len(search(hill, 3, 100, max_seconds=0).scores) == ucb.BATCH


def test_threads_do_not_change_the_search():
    one, two = (search(hill, 3, 10, random_state=0, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert np.array_equal(one.alphas, two.alphas)


def test_gp_ucb_beats_random_search_with_half_of_its_budget():
    def best(strategy, budget):
        traces = [search(hill, 4, budget, strategy=strategy, random_state=k) for k in range(3)]
        return np.mean([trace.scores.max() for trace in traces])

    assert best("gp", 16) > best("random", 32)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategy": "best"}, "strategy"),
        ({"n_candidates": 0}, "n_candidates"),
        ({"score": lambda alpha: np.nan}, "finite"),
    ],
)
def test_bad_arguments_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        search(**{"score": hill, "n_metrics": 2} | settings)


def test_other_settings_are_searched_from_their_defaults():
    def score(alpha, prior_weight):
        return -abs(prior_weight - 0.9)

    trace = search(score, 2, 16, settings={"prior_weight": (0, 0.2, 1)}, random_state=0)
    assert trace.settings_of(0) == {"prior_weight": 0.2}
    assert trace.settings_of(trace.best)["prior_weight"] == pytest.approx(0.9, abs=0.05)
    assert "more trust in the whole photo (prior_weight 0." in trace.summary()


@pytest.mark.parametrize("span", [(0, 0, 1), (0, 1, 1), (0, 0.2, 1)])
def test_candidates_start_at_the_default_and_stay_in_range(span):
    trace = search(
        lambda alpha, x: -((x - 0.6) ** 2), 2, 12, settings={"x": span}, reach=2, random_state=0
    )
    tried = trace.settings_tried["x"]
    assert tried[0] == span[1] and 0 <= tried.min() < tried.max() <= 1
    assert np.abs(trace.alphas[:, 0] - 0.5).max() <= 1 / 6 + 1e-9


def test_a_lead_within_the_noise_leaves_the_defaults():
    trace = search(hill, 3, 6, random_state=0)
    assert replace(trace, gain=0.03, noise=0.02).best == trace.scores.argmax() > 0
    doubted = replace(trace, gain=0.01, noise=0.02)
    assert doubted.best == 0 and doubted.summary().startswith("Kept the default settings")

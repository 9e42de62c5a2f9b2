"""The kernel and its schedule."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import bits

import funkrec as fr
from funkrec.synthetic import generate
from funkrec.training import threads
from funkrec.training.schedule import in_squares


def test_the_worked_example():
    model = fr.FunkSVD.textbook(rank=3, learning_rate=0.1, epochs=1)
    model.fit(fr.Ratings([0], [0], [8]), init=([[8, 3, 9]], [[-1, 4, 4]]))
    np.testing.assert_allclose(model.user_factors, [[14.4, -22.6, -16.6]], rtol=1e-6)
    np.testing.assert_allclose(model.item_factors, [[-52.2, -15.2, -53.6]], rtol=1e-6)
    assert model.history[0]["train_rmse"] ** 2 == pytest.approx(1024)


def test_repeating_the_worked_example_diverges():
    model = fr.FunkSVD.textbook(rank=3, learning_rate=0.1, epochs=10)
    with pytest.raises(fr.DivergenceError, match=r"epoch \d+: lower learning_rate"):
        model.fit(fr.Ratings([0], [0], [8]), init=([[8, 3, 9]], [[-1, 4, 4]]))
    assert not hasattr(model, "user_factors")


@given(
    st.sampled_from([1, 3, 16, 17, 40, 64, 70, 100, 128, 200]), st.booleans(), st.integers(0, 99)
)
def test_the_kernel_matches_numpy(rank, nonnegative, seed):
    ratings = fr.Ratings(*generate(12, 9, 60, seed=seed))
    counts = [np.unique(ids, return_counts=True)[1] for ids in (ratings.users, ratings.items)]
    start = [np.random.default_rng(seed).random((len(n), rank)) / rank**0.5 for n in counts]
    options = {"learning_rate": 0.05, "regularization": 0.1, "prior_strength": 2, "epochs": 2}
    model = fr.FunkSVD(rank=rank, nonnegative=nonnegative, **options).fit(ratings, init=start)

    mean, deviation = ratings.values.mean(), ratings.values.std()
    factors, biases = [f / deviation**0.5 for f in start], [np.zeros(len(n)) for n in counts]
    for rate in (0.05, 0.025):
        for *pair, value in ratings.blocks().triplets.tolist():
            old = [factors[side][row].copy() for side, row in enumerate(pair)]
            error = (
                (value - mean) / deviation
                - old[0] @ old[1]
                - biases[0][pair[0]]
                - biases[1][pair[1]]
            )
            for side, row in enumerate(pair):
                n = counts[side][row]
                new = (old[side] + rate * error * old[1 - side]) / (1 + rate * (2 / n + 0.1))
                factors[side][row] = new.clip(0) if nonnegative else new
                biases[side][row] = (biases[side][row] + 0.75 * rate * error) / (
                    1 + 0.75 * rate * 3 / n
                )
    np.testing.assert_allclose(model.user_factors, factors[0] * deviation**0.5, atol=1e-5)
    np.testing.assert_allclose(model.item_factors, factors[1] * deviation**0.5, atol=1e-5)
    np.testing.assert_allclose(model.item_biases, biases[1] * deviation, atol=1e-5)


def test_blocks_hold_every_rating_once_within_their_stripes(medium):
    blocks = medium.blocks()
    assert blocks.stripes == 8
    ordered = blocks.triplets[np.lexsort((blocks.triplets["item"], blocks.triplets["user"]))]
    np.testing.assert_array_equal(medium.item_ids[ordered["item"]], medium.items)
    np.testing.assert_array_equal(ordered["value"], medium.values)
    user_stripes = blocks.user_bounds.searchsorted(blocks.triplets["user"], "right") - 1
    item_stripes = blocks.item_bounds.searchsorted(blocks.triplets["item"], "right") - 1
    np.testing.assert_array_equal(
        user_stripes * 8 + item_stripes, np.repeat(range(64), np.diff(blocks.starts))
    )


@pytest.mark.parametrize("objective", ["rating", "ranking"])
def test_same_bits_for_any_threads_row_order_or_grouping(triplets, medium, objective, monkeypatch):
    def fit(ratings=medium, **options):
        return bits(fr.FunkSVD(rank=20, epochs=2, objective=objective, **options).fit(ratings))

    expected = fit(threads=1)
    assert fit(threads=2) == fit(threads=5) == expected
    assert fit(fr.Ratings(*(column[::-1] for column in triplets))) == expected
    assert fit(seed=1) != expected

    def run_in_squares(runner, tasks, rule):
        losses = []
        for square in in_squares(tasks, side):
            firsts = square["user_stripe"].min(), square["item_stripe"].min()
            spans = (
                runner.users.part(firsts[0], firsts[0] + side),
                runner.items.part(firsts[1], firsts[1] + side),
            )
            losses.extend(threads.run_tasks(runner.blocks, square, *spans, rule, 2))
        return losses

    monkeypatch.setattr(threads, "WORK_PER_CALL", 1 << 20)
    assert fit() == expected
    monkeypatch.setattr(threads.ThreadRunner, "run_tasks", run_in_squares)
    for side in (1, 2, 4):  # noqa: B007
        assert fit() == expected


@pytest.mark.parametrize("objective", ["rating", "ranking"])
def test_stripes_may_be_empty(objective):
    users = np.arange(600_000)
    ratings = fr.Ratings(users, np.minimum(users % 50, 1), users % 2)
    assert (np.diff(ratings.blocks().item_bounds) == 0).any()
    model = fr.FunkSVD(rank=2, epochs=1, objective=objective).fit(ratings)
    assert np.isfinite(model.predict_matrix([0, 1])).all()


def test_indices_times_rank_may_pass_2_to_the_31():
    """Only the last row is ever touched, so the 8 GiB are never really used."""
    rows, width = 2**19 + 2, 4096
    try:
        factors = np.zeros((rows, width), np.float32)
    except MemoryError:
        pytest.skip("this system does not grant 8 GiB of untouched memory")
    factors[-1] = 0.5
    pair, out = np.int32([rows - 1]), np.empty(1, np.float32)
    biases = np.zeros(rows, np.float32)
    fr.kernels.scoring.predict_pairs(factors, factors, biases, biases, 0, pair, pair, out)
    assert out[0] == width / 4

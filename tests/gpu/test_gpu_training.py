"""The GPU's runner and its kernel."""

import numpy as np
import pytest
from support import bits, ndcg, rmse

import funkrec as fr
from funkrec.core.arrays import even_bounds
from funkrec.synthetic import generate
from funkrec.training import epochs, gpu, pieces

pytestmark = pytest.mark.usefixtures("cupy")


def naive_epoch(ratings, start, rate, nonnegative, longest, seed):
    """One epoch, rating by rating, with `regularization=0.1` and `prior_strength=2`."""
    matrix, deviation = ratings.matrix, ratings.values.std()
    rows = matrix.rows_at(), matrix.columns
    targets = (ratings.values - ratings.values.mean()) / deviation
    sides = [np.column_stack([one / deviation**0.5, np.zeros(len(one))]) for one in start]
    bounds, squares = np.unique(even_bounds(matrix.offsets, gpu.ROUNDS)), []

    def after(own, side, entries, count, phase):
        factors, bias = own[:-1], own[-1]
        for entry in np.roll(entries, -int(phase * len(entries))):
            other = sides[1 - side][rows[1 - side][entry]]
            error = targets[entry] - bias - other[-1] - factors @ other[:-1]
            factors = (factors + rate * error * other[:-1]) / (1 + rate * (2 / count + 0.1))
            factors = factors.clip(0) if nonnegative else factors
            bias = (bias + 0.75 * rate * error) / (1 + 0.75 * rate * 3 / count)
            squares.append(error**2)
        return np.append(factors, bias)

    random = np.random.default_rng((seed, 0))
    for number in random.permutation(len(bounds) - 1):
        in_round = (bounds[number] <= rows[0]) & (rows[0] < bounds[number + 1])
        for side in (0, 1):
            key = random.bit_generator.random_raw()
            for row in np.unique(rows[side][in_round]).tolist():
                phase = key * (row + 1) % 2**64 / 2**64
                entries = np.flatnonzero(in_round & (rows[side] == row))
                parts = -(-len(entries) // longest)
                cut = np.split(entries, len(entries) * np.arange(1, parts) // parts)
                count = np.count_nonzero(rows[side] == row)
                sides[side][row] = np.mean(
                    [after(sides[side][row], side, piece, count, phase) for piece in cut], axis=0
                )
    factors = [side[:, :-1] * deviation**0.5 for side in sides]
    return factors, [side[:, -1] * deviation for side in sides], np.mean(squares) ** 0.5 * deviation


@pytest.mark.parametrize("longest", [256, 3])
@pytest.mark.parametrize(
    ("rank", "nonnegative"),
    [(1, False), (16, True), (40, False), (64, False), (70, True), (700, False)],
)
def test_an_epoch_matches_numpy(rank, nonnegative, longest, monkeypatch, random):
    monkeypatch.setattr(pieces, "LONGEST_PIECE", longest)
    ratings = fr.Ratings(*generate(150, 30, 1200))
    start = [random.random((size, rank)) / rank**0.5 for size in ratings.matrix.shape]
    options = {"learning_rate": 0.05, "regularization": 0.1, "prior_strength": 2, "seed": rank}
    model = fr.FunkSVD(rank=rank, epochs=1, nonnegative=nonnegative, device="cuda", **options)
    model.fit(ratings, init=start)
    factors, biases, error = naive_epoch(ratings, start, 0.05, nonnegative, longest, rank)
    found = model.user_factors, model.item_factors, model.user_biases, model.item_biases
    for ours, expected in zip(found, [*factors, *biases], strict=True):
        np.testing.assert_allclose(ours, expected, atol=2e-5)
    assert model.history[0]["train_rmse"] == pytest.approx(error, rel=1e-4)


def test_the_error_is_the_cpus(movielens):
    train, test = movielens.split(0.1)
    cpu, cuda = (rmse(fr.FunkSVD(rank=16, device=one).fit(train), test) for one in ("cpu", "cuda"))
    assert cuda == pytest.approx(cpu, rel=0.003)


def test_the_lists_are_as_good_as_the_cpus(movielens):
    train, test = movielens.split(0.3)
    options = {"rank": 16, "objective": "ranking"}
    cpu, cuda = (
        ndcg(fr.FunkSVD(device=one, **options).fit(train), test) for one in ("cpu", "cuda")
    )
    assert cpu > 1.2 * ndcg(fr.Popular().fit(train), test)
    assert cuda > 0.98 * cpu


def test_each_side_draws_its_negatives(cupy, medium):
    matrix, bounds = medium.matrix, even_bounds(medium.matrix.offsets, 4)
    negatives = [np.linspace(0.1, 900, size) for size in matrix.shape]
    rounds = list(pieces.rounds_of(cupy, matrix, bounds, negatives, np.linspace(0, 1, 5)))
    for side, counts in enumerate([matrix.row_counts(), matrix.column_counts()]):
        rows, _, positives, drawn, _ = np.vstack([cupy.asnumpy(r[side].pieces) for r in rounds]).T
        assert (positives + drawn).max() <= pieces.LONGEST_PIECE + 1
        np.testing.assert_array_equal(np.bincount(rows, positives), counts)
        np.testing.assert_allclose(np.bincount(rows, drawn), negatives[side], atol=1)


@pytest.mark.parametrize("objective", ["rating", "ranking"])
def test_same_bits_again_from_a_store_and_after_a_stop(objective, small, tmp_path, monkeypatch):
    def fit(ratings=small, seed=0, **inputs):
        model = fr.FunkSVD(rank=16, epochs=3, objective=objective, seed=seed, device="cuda")
        return bits(model.fit(ratings, **inputs))

    expected = fit()
    assert fit() == expected != fit(seed=1)
    small.to_frame("pandas").to_csv(tmp_path / "ratings.csv", index=False)
    assert fit(fr.prepare([tmp_path / "ratings.csv"], tmp_path / "store")) == expected

    with monkeypatch.context() as patch:
        patch.setattr(epochs.Progress, "show", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            fit(checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="the instruction set was cuda"):
        fr.FunkSVD(rank=16, epochs=3, objective=objective).fit(small, checkpoint=tmp_path / "run")
    assert fit(checkpoint=tmp_path / "run") == expected


def test_validation_keeps_the_best_epoch(small):
    train, test = small.split(0.3)
    options = {"learning_rate": 0.2, "prior_strength": 0, "patience": 2, "device": "cuda"}
    model = fr.FunkSVD(rank=16, **options).fit(train, test)
    errors = [entry["validation_rmse"] for entry in model.history]
    assert len(errors) < 30
    assert rmse(model, test) == pytest.approx(min(errors))


def test_divergence_is_an_error(small):
    with pytest.raises(fr.DivergenceError, match="lower learning_rate"):
        fr.FunkSVD(rank=16, learning_rate=50, device="cuda").fit(small)


@pytest.mark.parametrize("objective", ["rating", "ranking"])
@pytest.mark.parametrize("pairs", [([1], [1]), ([1] * 700, range(700)), (range(700), [1] * 700)])
def test_one_user_or_one_item(objective, pairs):
    ratings = fr.Ratings(*pairs, np.arange(len(pairs[0])) % 5)
    model = fr.FunkSVD(rank=16, epochs=2, objective=objective, device="cuda").fit(ratings)
    assert np.isfinite(model.predict_matrix()).all()

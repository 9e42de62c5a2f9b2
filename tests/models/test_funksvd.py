import numpy as np
import pytest
from support import bits, ndcg, rmse

import funkrec as fr


def test_the_parts_add_up_to_the_prediction(small):
    model = fr.FunkSVD(rank=7).fit(small)
    whole = (
        model.user_factors @ model.item_factors.T + model.user_biases[:, None] + model.item_biases
    )
    np.testing.assert_allclose(
        model.predict_matrix(clip=False), model.global_mean + whole, atol=1e-5
    )
    assert [entry["epoch"] for entry in model.history] == list(range(1, 31))


def test_without_biases_nothing_is_centred(small):
    model = fr.FunkSVD(biases=False, nonnegative=True).fit(small)
    assert model.global_mean == 0
    assert not model.user_biases.any()
    assert min(model.user_factors.min(), model.item_factors.min()) >= 0
    assert rmse(model, small) < small.values.std()


def test_defaults_beat_the_baseline_on_real_data(real_split):
    train, test = real_split
    kinds = fr.BayesianMF, fr.FeatureSVD, fr.FunkSVD, fr.Baseline
    assert (np.diff([rmse(kind().fit(train), test) for kind in kinds]) > 0).all()


def test_ranking_beats_the_zero_filled_svd_on_real_data(real_split):
    train, test = real_split
    assert ndcg(fr.FunkSVD(objective="ranking").fit(train), test) > ndcg(
        fr.TruncatedSVD().fit(train), test
    )


def test_ranking_learns_from_interactions(movielens):
    train, test = fr.Ratings(movielens.users, movielens.items).split()
    model = fr.Hybrid().fit(train)
    assert ndcg(model, test) > 1.5 * ndcg(fr.Popular().fit(train), test)
    assert model.recommend(1).ratings is None
    assert ndcg(model.ranking_model, test) > 0.97 * ndcg(fr.FunkSVD().fit(train), test)
    assert [entry["epoch"] for entry in model.history] == list(range(1, 31))


@pytest.mark.parametrize("factor", [20, 200_000, 1e-4])
def test_the_scale_does_not_matter(small, factor):
    scaled = fr.Ratings(small.users, small.items, small.values * factor)
    expected = fr.FunkSVD().fit(small).predict_matrix()
    np.testing.assert_allclose(
        fr.FunkSVD().fit(scaled).predict_matrix() / factor, expected, atol=1e-3
    )


@pytest.mark.parametrize("objective", ["rating", "ranking"])
def test_defaults_survive_heavy_tails(medium, random, objective):
    plays = fr.Ratings(medium.users, medium.items, random.pareto(0.7, len(medium)).clip(0, 1e6))
    history = fr.FunkSVD(epochs=4, objective=objective).fit(plays).history
    assert history[-1]["train_rmse"] < history[0]["train_rmse"]


def test_validation_stops_early_and_keeps_the_best_epoch(small):
    train, validation = small.split(0.3)
    overfitting = {"regularization": 0, "prior_strength": 0, "learning_rate": 0.05, "decay": False}
    model = fr.FunkSVD(epochs=500, patience=3, **overfitting).fit(train, validation)
    errors = [entry["validation_rmse"] for entry in model.history]
    assert len(errors) == np.argmin(errors) + 4 < 500
    assert rmse(model, validation) == min(errors)


def test_a_warm_start_is_matched_by_id(small):
    earlier = fr.FunkSVD(rank=8).fit(small.subset(small.users % 3 > 0))
    later = fr.FunkSVD(rank=12, epochs=1, learning_rate=1e-7).fit(small, init=earlier)
    known = earlier.user_ids, earlier.item_ids
    np.testing.assert_allclose(later.predict_matrix(*known), earlier.predict_matrix(), atol=0.01)
    with pytest.raises(ValueError, match="no higher rank"):
        fr.FunkSVD(rank=4).fit(small, init=earlier)


def test_a_failed_fit_keeps_the_earlier_model(small):
    model = fr.FunkSVD().fit(small)
    before = bits(model)
    with pytest.raises(ValueError, match="finite user factors"):
        model.fit(small, init=(np.ones((2, 2)), np.ones((2, 2))))
    assert bits(model) == before


@pytest.mark.parametrize(
    "options",
    [
        {"rank": 0},
        {"rank": 10**6},
        {"rank": 2.5},
        {"epochs": 0},
        {"learning_rate": -1},
        {"regularization": np.nan},
        {"objective": "bpr"},
        {"threads": 0},
        {"seed": -1},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fr.FunkSVD(**options)


def test_factors_that_cannot_fit_are_refused(small, monkeypatch):
    monkeypatch.setattr("funkrec.core.machine.memory", lambda: 10**6)
    with pytest.raises(MemoryError, match="factors of rank 4096"):
        fr.FunkSVD(rank=4096).fit(small)


def test_hybrid_predicts_with_one_model_and_lists_with_the_other(small):
    model = fr.Hybrid(signals=["factors"], rank=8).fit(small)
    top, rater = model.recommend(), fr.FeatureSVD(rank=8).fit(small)
    np.testing.assert_array_equal(
        top.items, fr.FunkSVD(rank=8, objective="ranking").fit(small).recommend().items
    )
    np.testing.assert_array_equal(top.ratings, rater.predict(top.users, top.items))


@pytest.mark.parametrize("rank", [1, 5])
def test_truncation_is_the_best_lower_rank_form(small, rank):
    model = fr.FunkSVD(rank=12, regularization=0, prior_strength=0).fit(small)
    u, s, vt = np.linalg.svd(model.user_factors.astype(float) @ model.item_factors.T)
    smaller = model.truncate(rank)
    expected = u[:, :rank] * s[:rank] @ vt[:rank]
    np.testing.assert_allclose(smaller.user_factors @ smaller.item_factors.T, expected, atol=1e-4)
    assert (smaller.rank, model.rank) == (rank, 12)
    assert model.truncate(energy=0.9).rank == np.argmax(np.cumsum(s**2) >= 0.9 * (s @ s)) + 1


def test_someone_new_gets_the_ridge_solution(small):
    model = fr.FunkSVD(rank=6, regularization=0.1, prior_strength=2).fit(small)
    rated, values = np.arange(0, 40, 4), np.linspace(1, 5, 10)
    features = np.column_stack([model.item_factors, np.ones(len(model.item_ids))])
    known = model.global_mean + model.item_biases
    ridge = np.diag([(2 + 0.1 * 10) * small.values.std()] * 6 + [3])
    row = np.linalg.solve(
        features[rated].T @ features[rated] + ridge, features[rated].T @ (values - known[rated])
    )
    top = model.recommend_for(
        dict(zip(model.item_ids[rated], values, strict=True)), rank_by="rating"
    )
    np.testing.assert_allclose(
        top.scores, (known + features @ row)[model.item_ids.searchsorted(top.items)], atol=1e-4
    )


def test_a_warm_start_takes_short_steps_as_far_as_it_knows_the_ids(small):
    def first_rate(earlier):
        return fr.FunkSVD(epochs=4).fit(small, init=earlier).history[0]["learning_rate"]

    strangers = fr.Ratings(small.users + 1000, small.items, small.values)
    assert first_rate(fr.FunkSVD().fit(small)) == pytest.approx(0.02)
    assert first_rate(fr.FunkSVD().fit(strangers)) == first_rate(None) == 0.15

"""Signals, models and metrics from outside funkrec, in its blend and its evaluation."""

from functools import partial

import numpy as np
import pytest
from support import ndcg

import funkrec as fr
from funkrec.estimator.options import REGISTERED
from funkrec.signals import Learnt
from funkrec.testing import SignalContract


class SameTens(fr.Signal):
    """Items whose ids share their tens."""

    size: int = fr.tunable(10, 2, 20)

    def learn(self, log):
        groups = log.item_ids // self.size
        return Learnt(matrix=groups[:, None] == groups)


class EveryForm(fr.Signal):
    def learn(self, log):
        liked = log.liked.to_scipy()
        vectors = np.column_stack([np.sin(log.item_ids), np.cos(log.item_ids)])
        return Learnt(liked.T @ liked, vectors, np.log1p(log.item_counts))


class TestSameTens(SignalContract):
    def make(self):
        return SameTens(size=5)


class TestEveryForm(SignalContract):
    def make(self):
        return EveryForm()


@pytest.fixture(scope="module")
def tens():
    random, users = np.random.default_rng(0), np.arange(600).repeat(3)
    return fr.Ratings(
        users, random.integers(100, size=600)[users] * 10 + random.integers(10, size=1800)
    )


def test_the_blend_learns_to_trust_a_good_signal_and_explains_by_it(tens):
    train, test = tens.split(0.2)
    model = fr.Hybrid(signals=[SameTens(), "popularity"]).fit(train)
    assert ndcg(model, test) > 1.3 * ndcg(fr.Hybrid(signals=["walk"]).fit(train), test)
    assert model.explain(0, model.recommend(0).items[0])[0].signal == "SameTens"


def test_a_signals_options_are_tuned(tens):
    model = fr.Hybrid(signals=[SameTens()], rank=2, epochs=1)
    test = fr.Ratings(tens.users, tens.items // 10 * 4 + tens.items % 4)
    best = fr.tune(model, test, trials=12)
    assert best.signals[0].size < 10 == model.signals[0].size


@pytest.mark.filterwarnings("ignore::funkrec.RetrainWarning")
@pytest.mark.parametrize("inner", [fr.ItemKNN(), fr.TruncatedSVD(rank=80)], ids=repr)
def test_a_model_serves_as_a_signal(tens, inner, tmp_path):
    train, test = tens.split(0.2)
    model = fr.Hybrid(signals=["popularity", inner]).fit(train)
    assert ndcg(model, test) > 5 * ndcg(fr.Popular().fit(train), test)
    model.update(fr.Ratings([-1, -1], [-5, int(train.items[0])]))
    top = model.recommend([-1, 3], 4)
    assert model.explain(3, top.items[-1]).score == pytest.approx(top.scores[-1], abs=1e-3)
    model.save(tmp_path / "model")
    np.testing.assert_allclose(
        fr.load(tmp_path / "model").recommend([-1, 3], 4).scores, top.scores, 1e-4
    )


def test_a_file_names_the_signal_that_is_unknown(tens, tmp_path, monkeypatch):
    fr.Hybrid(signals=[SameTens()]).fit(tens).save(tmp_path / "model")
    monkeypatch.delitem(REGISTERED, "outside:SameTens")
    with pytest.raises(ValueError, match=r"'SameTens'.*first import"):
        fr.load(tmp_path / "model")


@pytest.mark.parametrize("name", ["follows", "trend"])
def test_a_signal_that_cannot_be_built_is_an_error(tens, name):
    with pytest.raises(ValueError, match=f"'{name}' cannot be built: it needs times"):
        fr.Hybrid(signals=[name]).fit(tens)


@pytest.mark.parametrize(
    ("learnt", "message"),
    [
        (lambda n: Learnt(scores=np.ones(n - 1)), "a row for each of"),
        (lambda n: Learnt(matrix=np.ones((n, n + 1))), "as many columns"),
        (lambda n: Learnt(scores=np.full(n, np.nan)), "finite"),
        (np.ones, "must return a Learnt"),
    ],
)
def test_a_wrong_result_is_named(tens, learnt, message):
    class Wrong(fr.Signal):
        def learn(self, log):
            return learnt(log.item_count)

    with pytest.raises((ValueError, TypeError), match=message):
        fr.Hybrid(signals=[Wrong()]).fit(tens)


def test_a_metric_may_be_a_function(tens):
    def share_found(recommended, relevant, k=5):
        return len(relevant.intersection(recommended)) / len(relevant)

    metrics = ["recall@5", share_found, "recall@2", partial(share_found, k=2)]
    found = fr.compare([fr.ItemKNN()], tens, metrics=metrics, folds=2)
    assert found["share_found"] == pytest.approx(found["recall@5"])
    assert found["share_found (4)"] == pytest.approx(found["recall@2"])
    assert found["share_found_low"] < found["share_found"]


class Counts(fr.Signal):
    """It keeps its matrix through updates by leaving it out."""

    def learn(self, log):
        return Learnt(SameTens().learn(log).matrix, totals=log.item_counts)

    def update(self, learnt, log, delta):
        further = np.bincount(delta.timeline.items, delta.timeline.weights, log.item_count)
        return Learnt(totals=learnt.totals.whole[:, 0] + further)


class Years(fr.Signal):
    needs = "catalog"

    def learn(self, log):
        return Learnt(scores=np.append(log.catalog.numbers["year"] - 1980, 0)[log.catalog_rows])


class TestYears(SignalContract):
    def make(self):
        return Years()


def test_an_update_returns_only_what_has_changed(tens):
    model = fr.Hybrid(signals=[Counts()]).fit(tens)
    before = model.recommend(0, 5).scores
    model.update(fr.Ratings([-1], [-1]))
    np.testing.assert_allclose(model.recommend(0, 5).scores, before)
    assert model.state.learnt_blend.parts[0].learnt.totals.whole[-1] == 1


def test_an_unknown_need_is_an_error():
    class Timed(SameTens):
        needs = "times"

    with pytest.raises(ValueError, match=r"Timed\.needs.*order"):
        fr.Hybrid(signals=[Timed()])

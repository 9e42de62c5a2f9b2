"""Judging what other libraries make: their models, lists and predictions."""

import implicit
import numpy as np
import pandas as pd
import pytest
import surprise
from scipy.sparse import csr_matrix

import funkrec as fr

LISTS = ["ndcg@5", "recall@3", "coverage@5"]
pytestmark = pytest.mark.filterwarnings("ignore:OpenBLAS", "ignore:Method expects")


@pytest.fixture(scope="module")
def parts(small):
    named = fr.Ratings([f"u{user}" for user in small.users], small.items * 7, small.values)
    return named.split(0.3, by="user")


def test_lists_in_any_form_give_the_models_figures(parts, tmp_path):
    train, test = parts
    model = fr.FunkSVD(rank=4).fit(train)
    top, expected = model.recommend(n=5), fr.evaluate(model, test, LISTS)
    frame = top.to_frame("pandas")
    ranked = frame.assign(rank=frame.groupby("user").cumcount()).drop(columns="score")
    ranked.sample(frac=1, random_state=0).to_csv(tmp_path / "ranked.csv", sep=";", index=False)
    frame.to_csv(tmp_path / "bare.txt", sep=" ", index=False, header=False)
    interleaved = ranked.sort_values("rank", kind="stable")[["user", "item"]]
    for given in (top, frame, interleaved, top.to_frame("polars"), *tmp_path.iterdir()):
        assert fr.evaluate(given, test, LISTS, history=train) == expected
    with pytest.warns(fr.DataWarning, match="put in the order of their scores"):
        assert fr.evaluate(frame[::-1], test, LISTS, history=train) == expected
    assert list(fr.evaluate(frame, test)) == ["ndcg@10"]


def test_lists_that_are_short_missing_or_wrong():
    test = fr.Ratings([1, 1, 2, 3], [5, 6, 5, 5])
    with pytest.warns(fr.DataWarning, match="1 of 3 test users have no list"):
        found = fr.evaluate(
            {"user": [1, 1, 2, 9], "item": [8, 6, 5, 5]}, test, ["precision@4", "mrr@4"]
        )
    assert found == pytest.approx({"precision@4": 2 / 12, "mrr@4": 1.5 / 3})
    with pytest.raises(ValueError, match="the user 1 holds an item twice"):
        fr.evaluate({"user": [1, 1, 2], "item": [6, 6, 5]}, test)
    with pytest.raises(ValueError, match="no user in common"):
        fr.evaluate({"user": [7], "item": [5]}, test)
    with pytest.raises(TypeError, match="user ids are"):
        fr.evaluate({"user": ["1"], "item": [5]}, test)
    with pytest.raises(ValueError, match="needs the training data"):
        fr.evaluate({"user": [1], "item": [5]}, test, ["novelty@3"])


def test_predictions_and_a_comparison_with_them(parts):
    train, test = parts
    model = fr.Baseline().fit(train)
    frame = pd.DataFrame({"user": test.users, "item": test.items})
    frame["prediction"] = model.predict(test.users, test.items)
    assert fr.evaluate(frame[::-1], test, history=train) == fr.evaluate(model, test)
    with pytest.raises(ValueError, match=f"no prediction for the user '{test.users[0]}'"):
        fr.evaluate(frame[1:], test)
    entries = {"model": model, "predictions": frame, "lists": model.recommend()}
    own, predicted, listed = fr.compare(entries, train, test=test)
    assert (predicted.rmse, listed.ndcg_at_10) == (own.rmse, own.ndcg_at_10)
    assert np.isnan([predicted.ndcg_at_10, listed.rmse]).all()
    with pytest.raises(TypeError, match="finished lists need test="):
        fr.compare(entries, train)


@pytest.mark.parametrize("kind", ["ALS", "BPR", "BM25"])
def test_implicit(parts, kind):
    (train, _), seeded = parts, {"random_state": 0, "num_threads": 1, "factors": 8}
    peer = {
        "ALS": implicit.cpu.als.AlternatingLeastSquares(**seeded),
        "BPR": implicit.cpu.bpr.BayesianPersonalizedRanking(**seeded),
        "BM25": implicit.nearest_neighbours.BM25Recommender(),
    }[kind]
    model, matrix = fr.wrap(peer).fit(train), csr_matrix(train.to_sparse())
    peer.fit(matrix.astype(float if kind == "BM25" else "f"), show_progress=False)
    items, scores = peer.recommend(3, matrix[3].astype(float if kind == "BM25" else "f"), 5)
    for one in (model, fr.wrap(peer).fit(train)):  # what it had learnt does not carry over
        top = one.recommend(train.user_ids[3], 5)
        np.testing.assert_array_equal(top.items, train.item_ids[items])
        np.testing.assert_allclose(
            [top.scores, one.predict(top.users, top.items)], [scores] * 2, 1e-4
        )
    if kind == "BPR":
        with pytest.raises(ValueError, match="only the users that it was fitted on"):
            model.recommend_for(train.item_ids[:3])
    else:
        assert len(model.recommend_for(train.item_ids[:3])) == 10


def test_surprise(parts):
    train, test = parts
    data = surprise.Dataset.load_from_df(train.to_frame("pandas"), surprise.Reader())
    peer = surprise.KNNBaseline(k=999, verbose=False)
    model = fr.wrap(peer).fit(train)
    peer.fit(data.build_full_trainset())
    pairs = [*test.users, "nobody"], [*test.items, 7]
    expected = [peer.predict(user, item).est for user, item in zip(*pairs, strict=True)]
    np.testing.assert_allclose(model.predict(*pairs), expected, atol=1e-5)
    table = fr.compare({"theirs": model}, train, test=test)
    assert "scikit-surprise 1." in table.caption()


def test_a_model_like_lightfms_and_functions(parts, tmp_path):
    train, test = parts

    class Counting:
        def fit(self, matrix, power):
            self.counts = np.bincount(matrix.col) ** power

        def predict(self, rows, columns):
            return self.counts[columns]

    def learn(ratings):
        counts = pd.Series(ratings.items).value_counts()
        return lambda users, items: counts[items]

    forms = fr.wrap(Counting(), power=2), fr.wrap(learn), fr.wrap(learn(train))
    first, second, third = (one.fit(train).recommend() for one in forms)
    assert first.items.tolist() == second.items.tolist() == third.items.tolist()
    assert second.scores[0] == np.count_nonzero(train.items == second.items[0])
    with pytest.raises(ValueError, match="gave NaN"):
        fr.evaluate(fr.wrap(lambda users, items: items * np.nan).fit(train), test)
    with pytest.raises(TypeError, match="cannot be saved"):
        forms[0].save(tmp_path / "model")
    for wrong in (Counting, fr.Popular(), 5):
        with pytest.raises(TypeError, match="wrap takes"):
            fr.wrap(wrong)
    with pytest.raises(TypeError, match="needs wrap"):
        fr.evaluate(Counting(), test)


def test_whole_lists_and_other_names(parts, tmp_path):
    train, test = (fr.Ratings([int(u[1:]) for u in one.users], one.items) for one in parts)
    top = fr.Popular().fit(train).recommend(n=5)
    frame, expected = top.to_frame("pandas"), fr.evaluate(top, test, ["ndcg@5"])
    lists = frame.groupby("user")["item"].agg(list)
    ranked = frame.assign(score=frame.groupby("user").cumcount() + 1)
    lists.to_csv(tmp_path / "cells.csv")
    ranked.to_csv(tmp_path / "ranks.csv", index=False, header=False)
    lines = (" ".join(map(str, [user, *items])) for user, items in lists.items())
    (tmp_path / "lines.txt").write_text("\n".join(lines))
    renamed = ranked[::-1].set_axis(["User ID", "recommended_item", "pos"], axis=1)
    for given in (lists, dict(lists), lists.reset_index(), renamed, *tmp_path.iterdir()):
        assert fr.evaluate(given, test, ["ndcg@5"]) == expected
    for given, metric, message in [
        (frame.rename(columns={"score": "logit"}), "ndcg@5", "call 'logit' rank or score"),
        (frame.assign(item=frame["item"] + 10**6), "ndcg@5", "no test item is in any list"),
        (frame, "ndcg@9", "no list has more than 5"),
    ]:
        with pytest.warns(fr.DataWarning, match=message):
            fr.evaluate(given, test, [metric])


def test_the_truth_is_not_taken_for_a_prediction_or_a_list(parts):
    train, test = parts
    frame = test.to_frame("pandas")
    for name in ("y_pred", "score", "predicted_rating", "est"):
        given = frame.assign(**{name: frame["rating"] + 0.5})
        assert fr.evaluate(given, test) == {"rmse": 0.5, "mae": 0.5}
    with pytest.raises(ValueError, match="other numbers than the true ratings"):
        fr.evaluate(frame.assign(mine=3), test, ["rmse"])
    with pytest.warns(fr.DataWarning) as caught:
        fr.evaluate(given, test, ["ndcg@3"])
    assert any("test pairs alone" in str(one.message) for one in caught)
    table = fr.compare({"ours": fr.Popular(), "given": given}, train, test=test, metrics=["ndcg@3"])
    assert np.isnan(table["ndcg@3"]).tolist() == [False, True]


def test_names_in_a_comparison(parts):
    train, test = parts
    twins = [fr.wrap(lambda users, items, sign: sign * items, sign=sign) for sign in (1, -1)]
    assert len(set(fr.compare(twins, train, test=test)["ndcg@10"])) == 2
    table = fr.compare({2: fr.Baseline(), 1: fr.Baseline()}, train, folds=3)
    assert len(table[2]["rmse"]) == 3
    assert np.nanmin(table["rmse_p"]) == np.nanmin(table["ndcg@10_p"]) == 1
    with pytest.raises(ValueError, match=r"^theirs: this wrapped"):
        fr.compare({"ours": fr.Popular(), "theirs": twins[0]}, train, by="new_users")

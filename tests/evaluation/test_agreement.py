"""The metrics, against trec_eval's and RecTools'."""

import numpy as np
import pytest
import pytrec_eval
from scipy.spatial.distance import cdist

import funkrec as fr
from funkrec.synthetic import generate


@pytest.fixture(scope="module")
def case():
    train, test = fr.Ratings(*generate(300, 200, 9000)).split(0.4)
    test = test.subset(np.isin(test.users, train.user_ids))
    model = fr.FunkSVD(rank=8).fit(train)
    lists = model.recommend(test.user_ids, 30).to_frame("pandas")
    lists["rank"] = lists.groupby("user").cumcount() + 1
    return model, train, test, lists


@pytest.mark.parametrize("k", [1, 10, 30])
def test_trec_eval(case, k):
    model, _, test, lists = case
    names = {"precision": "P", "recall": "recall", "trec_map": "map_cut", "hit_rate": "success"}
    relevant = test.to_frame("pandas").query("rating >= 3").astype(int)

    def by_user(frame, column):
        pairs = frame.astype({"user": str, "item": str}).groupby("user")
        return {
            user: dict(zip(rows["item"], rows[column].tolist(), strict=True))
            for user, rows in pairs
        }

    run = by_user(
        lists.query(f"rank <= {k}").assign(score=lambda rows: -1.0 * rows["rank"]), "score"
    )
    for gains, measures in [
        (relevant.assign(rating=1), names | {"ndcg": "ndcg_cut", "mrr": "recip_rank"}),
        (relevant, {"graded_ndcg": "ndcg_cut"}),
    ]:
        asked = {
            name: one if one == "recip_rank" else f"{one}.{k}" for name, one in measures.items()
        }
        theirs = pytrec_eval.RelevanceEvaluator(
            by_user(gains, "rating"), set(asked.values())
        ).evaluate(run)
        ours = fr.report(model, test, [f"{name}@{k}" for name in asked], relevant=3).per_user()
        ours = ours.to_frame("pandas").dropna().set_index("user")
        assert sorted(map(str, ours.index)) == sorted(theirs)
        for name, measure in asked.items():
            expected = [theirs[str(user)][measure.replace(".", "_")] for user in ours.index]
            np.testing.assert_allclose(ours[f"{name}@{k}"], expected, atol=1e-6)


@pytest.mark.parametrize("k", [2, 10])
def test_rectools(case, k):
    metrics = pytest.importorskip("rectools.metrics")
    model, train, test, lists = case
    audiences = train.to_sparse().T.toarray() > 0
    distances = cdist(audiences * 1.0, audiences * 1.0, "cosine")

    class Audiences(metrics.PairwiseDistanceCalculator):
        def _get_distances_for_item_pairs(self, these, those):
            return distances[train.item_ids.searchsorted(these), train.item_ids.searchsorted(those)]

    theirs = {
        "precision": metrics.Precision(k),
        "recall": metrics.Recall(k),
        "hit_rate": metrics.HitRate(k),
        "ndcg": metrics.NDCG(k, divide_by_achievable=True),
        "trec_map": metrics.MAP(k),
        "mrr": metrics.MRR(k),
        "novelty": metrics.MeanInvUserFreq(k),
        "popularity": metrics.AvgRecPopularity(k),
        "diversity": metrics.IntraListDiversity(k, Audiences()),
        "coverage": metrics.CatalogCoverage(k, normalize=True),
    }
    frames = [
        one.rename(columns={"user": "user_id", "item": "item_id"})
        for one in (lists, test.to_frame("pandas"), train.to_frame("pandas"))
    ]
    expected = metrics.calc_metrics(theirs, *frames, catalog=train.item_ids)
    names = [f"{name}@{k}" for name in theirs]
    for judged, history in [(model, None), (lists, train)]:
        found = fr.evaluate(judged, test, names, relevant=0, history=history)
        assert {name: found[f"{name}@{k}"] for name in theirs} == pytest.approx(expected, abs=1e-6)

"""Every model with its defaults: RMSE / nDCG@10 / time to fit and test."""

import pytest
from measuring import REAL, best_time, ndcg, real_split, rmse
from results import seconds

import funkrec as fr
from funkrec.models.registry import OWN_MODELS

CATALOGS = {"ml-latest-small": "movies.csv", "MovieTweetings": "movies.dat"}


@pytest.mark.parametrize("name", REAL)
def test_every_model(race, name):
    train, test = real_split(name)
    _, popular = race.time(lambda: ndcg(fr.Popular().fit(train), test))
    for _, kind in OWN_MODELS.values():
        needs_catalog = kind in ("ContentBased", "KnowledgeBased")
        if needs_catalog and name not in CATALOGS:
            continue
        catalog = [fr.read_items(REAL[name].with_name(CATALOGS[name]))] if needs_catalog else []
        model = getattr(fr, kind)(*catalog)

        def measure(model=model):
            model.fit(train)
            return f"{rmse(model, test):.4f}" if model.predicts_ratings else "-", ndcg(model, test)

        time, (error, lists) = best_time(measure, 2)
        is_for_lists = not needs_catalog and kind not in ("Baseline", "Popular")
        target = ("nDCG of Popular", lists >= popular) if is_for_lists else ()
        race.report(f"{name}: {kind}", f"{error} / {lists:.4f} / {seconds(time)}", "", "", *target)

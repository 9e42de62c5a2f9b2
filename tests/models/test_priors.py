"""Priors from features and drift in time, in `BayesianMF`, `FeatureSVD` and `Hybrid`."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from support import bits, rmse, shared_file

import funkrec as fr
from funkrec import cli
from funkrec.data.histories import Histories
from funkrec.synthetic import generate
from funkrec.training.drift import Timelines
from funkrec.training.priors import Design, Features

KINDS = {
    "BayesianMF": partial(fr.BayesianMF, rank=7, sweeps=40),
    "FeatureSVD": partial(fr.FeatureSVD, rank=8),
    "Hybrid": partial(fr.Hybrid, rank=8, signals=["factors"]),
}
every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


@pytest.fixture(scope="module")
def world():
    """People choose what they like, which follows their country and its genre, and have moods."""
    random = np.random.default_rng(0)
    country, genre = random.integers(3, size=1500), random.integers(3, size=400)
    liking = np.array([[1, -1, 0], [0, 1, -1], [-1, 0, 1]])[country][:, genre] + 0.5 * (genre - 1)
    users, items = np.nonzero(random.random(liking.shape) < 0.05 * np.exp(liking))
    sitting = random.integers(3, size=len(users))
    mood = random.normal(0, 0.6, (1500, 3))[users, sitting]
    stars = 5 + liking[users, items] + mood + random.normal(0, 0.6, len(users))
    times = random.uniform(0, 1e7, (1500, 3))[users, sitting] + random.uniform(0, 60, len(users))
    people = pd.DataFrame({"user": range(1500), "country": np.array(list("DEF"))[country]})
    catalog = fr.read_items({"item": range(400), "genres": np.array(["Noir", "War", "Sad"])[genre]})
    return fr.Ratings(users, items, stars, times), catalog, people


def untimed(ratings):
    return fr.Ratings(ratings.users, ratings.items, ratings.values)


@every_kind
def test_choices_and_times_each_lower_the_error(kind, world):
    train, test = world[0].split(0.2)
    plain, chosen = (rmse(one.fit(untimed(train)), test) for one in (fr.FunkSVD(rank=8), kind()))
    assert rmse(kind().fit(train), test) < 0.95 * chosen < 0.95 * 0.99 * plain


@every_kind
def test_features_that_say_nothing_cost_little(kind, random):
    users, items, stars = generate(3000, 400, 90_000)
    ratings = fr.Ratings(users, items, stars, times=random.uniform(0, 1e8, len(users)))
    train, test = ratings.split(0.2)
    catalog = fr.read_items({"item": range(400), "price": random.random(400)})
    people = {"user": range(3000), "town": [f"T{n}" for n in random.integers(30, size=3000)]}
    found = rmse(kind(catalog, people=people).fit(train), test)
    assert found < 1.005 * rmse(fr.FunkSVD(rank=8).fit(train), test)


@every_kind
@pytest.mark.parametrize("side", ["users", "items"])
def test_cold_rows_follow_their_traits_and_then_their_ratings(kind, side, world):
    ratings, catalog, people = world
    is_new = getattr(ratings, side) % 5 == 0
    train, test = untimed(ratings.subset(~is_new)), untimed(ratings.subset(is_new))
    model = kind(catalog, people=people).fit(train)
    assert fr.evaluate(model, test)["unknown"] == 0
    assert rmse(model, test) < 0.9 * rmse(fr.Baseline().fit(train), test)
    first, later = test.split(0.5)
    cold = rmse(model, later)
    with pytest.warns(fr.RetrainWarning):
        model.update(first)
    assert rmse(model, later) < 1.03 * cold


@pytest.mark.parametrize("kind", [KINDS["BayesianMF"], KINDS["FeatureSVD"]])
@pytest.mark.parametrize(("hidden", "limit"), [(0.3, 0.99), (0.85, 1.01)])
def test_someone_new_is_placed_by_their_choices_too(kind, hidden, limit, world):
    """A handful of choices says too little to help, and must then do next to no harm."""
    ratings = untimed(world[0])
    model = kind().fit(ratings.subset(ratings.users >= 200))
    known, test = ratings.subset(ratings.users < 200).split(hidden, by="user")

    def error(model):
        lists = model.recommend_for(known, 400, rank_by="rating").to_frame("pandas")
        both = lists.merge(test.to_frame("pandas"))
        return np.std(both["score"] - both["rating"])

    without = model._with_state(replace(model.state, priors=None))
    assert max(error(model), error(model.truncate(4))) < limit * error(without)


@every_kind
def test_without_a_time_or_after_the_data_it_is_the_present(kind, world, tmp_path):
    ratings = world[0]
    model, pairs = kind().fit(ratings), (ratings.users, ratings.items)
    present, then = model.predict(*pairs), model.predict(*pairs, ratings.times)
    for time in (ratings.times.max(), 1e12, "2030-01-01", np.datetime64("2030-01-01")):
        np.testing.assert_allclose(model.predict(*pairs, times=time), present, atol=1e-5)
    assert np.std(then - ratings.values) < 0.85 * np.std(present - ratings.values)
    assert model.predict(1, 1, [0, 5e6, 1e7]).shape == (3,)
    with pytest.raises(ValueError, match="2 pairs but 3 times"):
        model.predict([1, 2], 1, [0, 5e6, 1e7])

    model.save(tmp_path / "whole")
    model.save(tmp_path / "shared", seen=False)
    for mmap in (False, True):
        twin = fr.load(tmp_path / "whole", mmap=mmap)
        np.testing.assert_array_equal(twin.predict(*pairs, ratings.times), then)
    assert ratings.times[7].tobytes() not in (tmp_path / "shared").read_bytes()
    np.testing.assert_array_equal(fr.load(tmp_path / "shared").predict(*pairs, 0), present)

    model.update(fr.Ratings([-1], [-1], [5], [2e7]))  # every row moves down by one
    assert model.user_ids[0] == -1
    np.testing.assert_allclose(model.predict(*pairs, ratings.times), then, atol=1e-5)


def test_the_drift_is_a_gaussian_processs_mean(random):
    users, items, stars = generate(12, 90, 500)
    ratings = fr.Ratings(users, items, stars, times=random.lognormal(5, 2, len(users)).round())
    lines = Timelines.of(Histories.of(ratings, in_order=False), 1)
    lines.variances, errors = np.float32([0.3, 0.1, 0, 0.2]), random.normal(size=len(ratings))
    drift, owners = lines.drift(np.float32(errors)), lines.rows.rows_at()

    def covariance(these, those):
        return np.exp(-np.abs(these[:, None] - those)[..., None] * lines.rates) @ lines.variances

    moments = np.append(random.lognormal(5, 2, 40), lines.times[:20]).clip(max=drift.now)
    for user in (0, 5):
        times, own = lines.times[owners == user], errors[owners == user]
        weights = np.linalg.solve(covariance(times, times) + np.eye(len(own)), own)
        found = drift.at(np.full(len(moments), user), moments)
        np.testing.assert_allclose(found, covariance(moments, times) @ weights, atol=0.01)
    assert not drift.at(np.full(len(moments), -1), moments).any()


def test_the_drifts_variances_are_found(world):
    ratings = world[0]
    lines = Timelines.of(Histories.of(ratings, in_order=False), 1)
    sittings = np.cumsum(
        (np.abs(np.diff(lines.times, prepend=0)) > 60)
        | (np.diff(lines.rows.rows_at(), prepend=0) > 0)
    )
    noise, moods = np.random.default_rng(1).standard_normal((2, len(ratings)), np.float32)
    lines.learn_variances(noise, steps=6)
    assert lines.variances.sum() < 0.05
    lines.learn_variances(noise + moods[sittings] * np.float32(0.5**0.5), steps=12)
    assert lines.variances.sum() == pytest.approx(0.5, abs=0.1)


def test_features_are_the_same_for_new_rows_and_ridge_is_a_division(small, random):
    matrix = small.matrix
    features, (users, items) = Features.of(matrix, [None, None], 20, 0, 1)
    np.testing.assert_allclose(features.of_users(matrix, slice(None), None), users, atol=2e-3)
    np.testing.assert_allclose(
        features.of_items(matrix.transposed(), matrix, None), items, atol=5e-3
    )

    weights, rows = (
        np.float32(random.random(len(users))),
        random.random((len(users), 16), np.float32),
    )
    design, roots = Design(users, features.group_sizes(0), weights, 1), weights[:, None] ** 0.5
    found = design.on_features(design.overlaps(rows) / design.squares[:, None])
    expected = np.linalg.lstsq(users[:, :23] * roots, rows * roots)[0]
    np.testing.assert_allclose(users[:, :23] @ found, users[:, :23] @ expected, atol=1e-3)


@pytest.mark.parametrize("kind", [KINDS["BayesianMF"], KINDS["FeatureSVD"]])
def test_the_same_bits_for_any_threads_or_order(kind, world):
    ratings, catalog, people = world
    columns = (one[::-1] for one in (ratings.users, ratings.items, ratings.values, ratings.times))
    fits = [(ratings, 1), (fr.Ratings(*columns), 3)]
    first, second = (bits(kind(catalog, people=people, threads=n).fit(one)) for one, n in fits)
    assert first == second


def test_a_resumed_run_pulls_alike(small, tmp_path, monkeypatch):
    model = fr.FeatureSVD(rank=4)
    with monkeypatch.context() as patch:
        patch.setattr("funkrec.training.epochs.Progress.show", lambda _, done, note: 1 / (done - 7))
        patch.setattr("funkrec.training.checkpoint.Throttle.is_due", lambda _: True)
        with pytest.raises(ZeroDivisionError):
            model.fit(small, checkpoint=tmp_path)
    assert bits(model.fit(small, checkpoint=tmp_path)) == bits(model.fit(small))
    with pytest.raises(ValueError, match="the model was FeatureSVD"):
        fr.FunkSVD(rank=4).fit(small, checkpoint=tmp_path)


def test_real_ratings_gain_what_the_manual_says(movielens):
    train, test = movielens.split(0.1, seed=3)
    catalog = fr.read_items(shared_file("ml-latest-small/movies.csv"))
    plain, timed, described = (
        rmse(model.fit(train), test)
        for model in (fr.FunkSVD(), fr.FeatureSVD(), fr.FeatureSVD(catalog))
    )
    assert described < timed < 0.965 * plain


def test_reading_people(write):
    text = "Userid;age;sex;zip\n7;31;F;NA\n3;;M;T8H\n9;55;F;T8H\n"
    for source in (write(text), pd.read_csv(write(text), sep=";")):
        people = fr.read_people(source)
        assert people.item_ids.tolist() == [3, 7, 9]
        np.testing.assert_array_equal(people.numbers["age"], [np.nan, 31, 55])
        labels = {name: one.to_arrow().to_pylist() for name, one in people.categories.items()}
        assert labels == {"sex": ["M", "F", "F"], "zip": ["T8H", "", "T8H"]}
    assert list(fr.read_people(write("1|24|M\n2|53|F\n")).numbers) == ["1"]
    with pytest.raises(ValueError, match="line 3: the user 7 is listed twice"):
        fr.read_people(write("user,age\n7,1\n7,2\n"))
    with pytest.raises(ValueError, match="no user column"):
        fr.read_people({"age": [1], "sex": ["F"]})
    with pytest.raises(ValueError, match="no user in common"):
        fr.FeatureSVD(people={"user": [9], "age": [3]}).fit(fr.Ratings([1], [1], [1]))


def test_the_command_line_takes_people_and_times(world, tmp_path, monkeypatch, capsys):
    ratings, _, people = world
    monkeypatch.chdir(tmp_path)
    ratings.to_frame("pandas").to_csv("ratings.csv", index=False)
    people.to_csv("people.csv", index=False)
    train = "train ratings.csv --people people.csv --test-size 0 -o model --model"
    assert cli.run(f"{train} funksvd".split()) == 1
    assert cli.run(f"{train} feature-svd".split()) == 0
    model, first = fr.load("model"), (ratings.users[0], ratings.items[0], ratings.times[0])
    assert len(model.people) == len(people)
    cli.run(["predict", "model", "ratings.csv", "-o", "found.csv"])
    expected = model.predict(ratings.users, ratings.items, ratings.times)
    np.testing.assert_allclose(pd.read_csv("found.csv")["rating"], expected, atol=1e-5)
    capsys.readouterr()
    cli.run("predict model -u {} -i {} --time {}".format(*first).split())
    assert float(capsys.readouterr().out.split(",")[-1]) == pytest.approx(expected[0], abs=1e-4)


def test_of_many_ratings_only_the_present_drift_is_kept(movielens, monkeypatch, tmp_path):
    train, test = movielens.split(0.1)
    whole, untimed = fr.FeatureSVD().fit(train), fr.Ratings(train.users, train.items, train.values)
    monkeypatch.setattr("funkrec.models.feature_svd.MOST_TIMED", 40_000)
    fr.FeatureSVD().fit(train).save(tmp_path / "model")
    model = fr.load(tmp_path / "model")
    assert len(model.drift.times) == len(train.user_ids)
    exact, pairs = whole.predict(test.users, test.items), (test.users, test.items)
    without = fr.FeatureSVD().fit(untimed).predict(*pairs)
    assert np.std(model.predict(*pairs) - exact) < 0.7 * np.std(without - exact)


def test_warm_starts_stay_near_a_cold_fit(real_split):
    train, test = real_split
    cold = rmse(model := fr.FeatureSVD().fit(train), test)
    for _ in range(6):
        model = fr.FeatureSVD(epochs=10).fit(train, init=model)
        assert rmse(model, test) == pytest.approx(cold, rel=0.01)


@every_kind
def test_a_shared_file_does_not_describe_people(kind, world, tmp_path):
    ratings, catalog, people = world
    model = kind(catalog, people=people.assign(mail="someone@example.org")).fit(ratings)
    model.save(tmp_path / "shared", seen=False)
    assert b"example.org" not in (tmp_path / "shared").read_bytes()
    shared = fr.load(tmp_path / "shared")
    assert shared.people is None
    assert not getattr(shared, "rating_model", shared).priors
    np.testing.assert_array_equal(shared.predict([1, 2], 3), model.predict([1, 2], 3))


@every_kind
def test_lists_by_rating_follow_a_description(kind, world):
    ratings, catalog, people = world
    model = kind(catalog, people=people).fit(ratings.subset(ratings.users > 9))
    top = model.recommend([0, 1, 4, 20, 10**6], 5, rank_by="rating", exclude_seen=False)
    predicted = [model.predict(user, model.item_ids, clip=False) for user in top.users[::5]]
    np.testing.assert_allclose(top.scores, np.sort(predicted)[:, :-6:-1].ravel(), atol=1e-5)
    np.testing.assert_allclose(model.predict_matrix([0], clip=False), predicted[:1], atol=1e-5)


def test_an_untouched_item_resembles_those_of_its_genre(world):
    ratings, catalog, _ = world
    model = KINDS["Hybrid"](catalog).fit(ratings.subset(ratings.items != 7))
    expected = fr.ContentBased(catalog).fit(ratings).similar_items(7)
    assert list(model.similar_items([3, 7]))[10:] == list(expected)


def test_mistaken_inputs(world, write):
    ratings, _, people = world
    from_file = fr.read_ratings(write("user,item,rating\n1,1,3\n2,1,4\n"))
    with pytest.raises(ValueError, match="no user in common"):
        fr.FeatureSVD(people=write("user,age\nu1,30\nu2,40\n", "people.csv")).fit(from_file)
    with pytest.raises(TypeError, match="give it as people="):
        fr.FeatureSVD(fr.read_people(people))
    with pytest.warns(fr.DataWarning, match="use Hybrid or FunkSVD"):
        fr.FeatureSVD(epochs=1).fit(fr.Ratings(ratings.users, ratings.items))
    model = fr.Baseline().fit(from_file)
    assert model.predict(1, 1, "1997-09-22T22:00:00Z") == model.predict(1, 1)
    with pytest.raises(ValueError, match="write a date as 2024-06-01"):
        model.predict(1, 1, "22/09/1997")

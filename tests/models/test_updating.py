import threading
import tracemalloc
import warnings
from copy import deepcopy
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, ndcg, rmse, rows

import funkrec as fr
from funkrec.cli import run
from funkrec.estimator import updating

KINDS = [fr.FunkSVD, fr.Hybrid, fr.BayesianMF, fr.TruncatedSVD]
pytestmark = pytest.mark.filterwarnings("ignore::funkrec.RetrainWarning")


def answers(model):
    return list(model.recommend()), model.predict_matrix(clip=False).tobytes()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weighted", [False, True])
def test_sending_pairs_again_changes_nothing(small, kind, weighted, tmp_path):
    if weighted:
        small = fr.Ratings(small.users, small.items, weights=3**small.values)
    train, later = small.split(0.2)
    kind(rank=6).fit(train).update(later).save(tmp_path / "model")
    model = fr.load(tmp_path / "model")
    before = answers(model)
    assert answers(model.update(train).update(later).update(small)) == before
    assert model.pairs_since_fit == len(later)


def test_a_window_of_recent_events_does_not_lower_a_weight():
    model = fr.FunkSVD(rank=2).fit(fr.Ratings([1, 1, 1, 2], [5, 5, 5, 6]))
    before = answers(model)
    assert answers(model.update(fr.Ratings([1], [5]))) == before
    liked = model.predict(1, 5)
    assert model.update(fr.Ratings([1], [5], weights=[-1])).predict(1, 5) < liked


@pytest.mark.parametrize("kind", KINDS)
def test_a_changed_rating_replaces_the_old_one(movielens, kind):
    is_changed = (movielens.users == 1) & (movielens.values == 5)
    pairs = movielens.users[is_changed], movielens.items[is_changed]
    changed = fr.Ratings(
        movielens.users, movielens.items, np.where(is_changed, 1, movielens.values)
    )
    model, retrained = kind(rank=16).fit(movielens), kind(rank=16).fit(changed)
    before, goal = (float(one.predict(*pairs).mean()) for one in (model, retrained))
    model.update(changed.subset(is_changed))
    assert model.predict(*pairs).mean() == pytest.approx(goal, abs=0.3 * (before - goal))
    assert model.item_counts.sum() == len(movielens)
    np.testing.assert_allclose(
        model.item_sums + model.mean_rating * model.item_counts,
        np.bincount(changed.item_ids.searchsorted(changed.items), changed.values),
        atol=1e-3,
    )
    model.update(movielens.subset(is_changed))
    assert model.predict(*pairs).mean() == pytest.approx(before, abs=0.15 * (before - goal))


@pytest.mark.parametrize("kind", [fr.Hybrid, fr.TruncatedSVD])
def test_daily_updates_stay_near_a_retrain_until_one_is_due(movielens, kind):
    train, test = movielens.split(0.3, seed=5)
    place = train.times.argsort().argsort() / len(train)
    never = updated = retrained = 0
    for seed in (0, 1):  # with so few users, one seed's figures vary by several per cent
        model = kind(seed=seed).fit(train.subset(place < 0.92))
        never += ndcg(model, test)
        with warnings.catch_warnings(action="error", category=fr.RetrainWarning):
            for day in np.linspace(0.92, 1, 31)[1:]:  # each with the six days before it
                model.update(train.subset((place <= day) & (place > day - 7 * 0.08 / 30)))
        updated += ndcg(model, test)
        retrained += ndcg(kind(seed=seed).fit(train), test)
    assert updated > max(never, 0.97 * retrained)
    with pytest.warns(fr.RetrainWarning, match="a retrain is due"):
        model.update(test)


def test_a_declared_scale_is_kept(small, tmp_path):
    declared = fr.Ratings(small.users, small.items, small.values, scale=(1, 5))
    fr.FunkSVD(rank=2).fit(declared.split()[0]).save(tmp_path / "model")
    model = fr.load(tmp_path / "model")
    before = answers(model)
    with pytest.raises(ValueError, match=r"5\.5, outside the scale"):
        model.update(fr.Ratings([1], [1], [5.5]))
    assert answers(model) == before
    with pytest.warns(fr.DataWarning, match="scale widens"):
        assert fr.FunkSVD(rank=2).fit(small).update(fr.Ratings([1], [1], [5.5])).scale == (1, 5.5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("text", [False, True])
def test_rows_kept_apart_answer_as_they_do_in_place(
    small, kind, text, random, tmp_path, monkeypatch
):
    for name in ("SIGNALS_LAST", "WEIGHTS_LAST"):
        monkeypatch.setattr(f"funkrec.models.hybrid.updating.{name}", 1)

    def ids(numbers):
        return [f"{n:04}" for n in numbers] if text else numbers

    train = small.subset((small.users % 7 > 0) & (small.items % 9 > 0))
    kind(rank=5).fit(
        fr.Ratings(ids(train.users), ids(train.items), train.values, random.random(len(train)))
    ).save(tmp_path / "m")
    model, expected = fr.load(tmp_path / "m", mmap=True), {row[:2]: row[2] for row in rows(train)}
    for _ in range(8):
        sent = dict(
            zip(map(tuple, random.integers(90, size=(4, 2)).tolist()), [1, 2, 4, 5], strict=True)
        )
        model.update(fr.Ratings(*map(ids, map(list, zip(*sent, strict=True))), list(sent.values())))
        expected |= sent
    users, items = ids(np.arange(0, 90, 7)), ids(np.arange(13) * 3)

    def ask():
        lists = [model.recommend(users, 90), model.recommend(users[:1], items=items[:3])]
        return lists, model.predict(users, items), model.predict(users[:1], items[:1])

    apart = ask()
    assert len(model.trainset.seen.changed_users)
    assert sorted(model.user_ids) == list(model.user_ids)
    assert not len(model.trainset.seen.changed_users)
    for found, wanted in zip(apart[0], (in_place := ask())[0], strict=True):
        assert sorted(row[:2] for row in found) == sorted(row[:2] for row in wanted)
        np.testing.assert_allclose(found.scores, wanted.scores, 1e-5, 1e-5)
    np.testing.assert_array_equal(np.r_[apart[1:]], np.r_[in_place[1:]])
    seen = model.seen.whole.matrix
    pairs = zip(model.user_ids[seen.rows_at()], model.item_ids[seen.columns], strict=True)
    assert dict(zip([(int(u), int(i)) for u, i in pairs], seen.values, strict=True)) == expected


def test_one_rating_copies_no_factors():
    users = np.arange(1_200_000)
    ratings = fr.Ratings(users // 2, users % 400_000, users % 5, users)
    model = fr.Hybrid(signals=["walk", "trend"], epochs=1).fit(ratings)
    tracemalloc.start()
    for user, item in [(5, 9), (-1, 9), (5, -1), (5, 10)]:
        model.update(fr.Ratings([user], [item], [4]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < model.ranking_model.item_factors.nbytes


@pytest.mark.parametrize("most_apart", [0, 2048])
def test_readers_see_the_model_before_or_after_an_update(small, most_apart, monkeypatch):
    monkeypatch.setattr(updating, "MOST_APART", most_apart)
    model = fr.Hybrid(rank=4).fit(small)
    batches = [fr.Ratings([-n, 3, 4], [-n, -n, 2], [5, 5, n % 5 + 1]) for n in range(1, 40)]
    alone, seen, is_done = deepcopy(model), [], threading.Event()

    def answer(one):
        return tuple(one.recommend([3, 4], n=200))

    def read():
        while not is_done.is_set():
            seen.append(answer(model))

    possible = {answer(alone), *(answer(alone.update(batch)) for batch in batches)}
    readers = [threading.Thread(target=read) for _ in range(2)]
    for reader in readers:
        reader.start()
    for batch in batches:
        model.update(batch)
    is_done.set()
    for reader in readers:
        reader.join()
    assert seen
    assert set(seen) <= possible


def test_updates_from_several_threads_all_arrive(small):
    model = fr.FunkSVD(rank=4).fit(small)
    writers = [
        threading.Thread(target=model.update, args=[fr.Ratings([-n], [1], [5])])
        for n in range(1, 9)
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert model.user_ids[:8].tolist() == list(range(-8, 0))


def test_a_file_of_format_1_takes_its_predictions_for_its_ratings():
    model = fr.load(ROOT / "tests/frozen/1/funksvd.safetensors")
    seen = model.seen.whole.matrix
    pairs = model.user_ids[seen.rows_at()], model.item_ids[seen.columns]
    np.testing.assert_allclose(seen.values, model.predict(*pairs), 1e-5)
    liked = model.predict(7, "0031")
    assert model.update(fr.Ratings([7], ["0031"], [0])).predict(7, "0031") < liked


@pytest.mark.parametrize(
    ("model", "measure", "loss"),
    [
        (fr.FunkSVD(), rmse, 0.01),
        (fr.FunkSVD(biases=False, nonnegative=True), rmse, 0.02),
        (fr.BayesianMF(sweeps=20), rmse, 0.02),
        (fr.Hybrid(), ndcg, 0.1),
        (fr.TruncatedSVD(), ndcg, 0.1),
    ],
    ids=lambda value: getattr(value, "__name__", repr(value)),
)
def test_users_added_by_update_do_nearly_as_well_as_retrained(movielens, model, measure, loss):
    train, test = movielens.split(0.2)
    is_late, test = train.users % 10 == 0, test.subset(test.users % 10 == 0)
    if measure is rmse:  # an update learns no drift
        test = fr.Ratings(test.users, test.items, test.values)
    retrained = measure(model.fit(train), test)
    updated = measure(model.fit(train.subset(~is_late)).update(train.subset(is_late)), test)
    assert (updated / retrained - 1) * (1 if measure is rmse else -1) < loss


@pytest.mark.parametrize("kind", [fr.FunkSVD, fr.Hybrid, fr.BayesianMF, fr.TruncatedSVD])
def test_update_takes_new_users_items_and_ratings(small, kind, tmp_path):
    kind(rank=6).fit(small).save(tmp_path / "model")
    model = fr.load(tmp_path / "model", mmap=True)
    user, item, _ = rows(small)[0]
    unseen = model.recommend(user, n=60).items[-1]
    before = model.predict(user, unseen, clip=False)
    model.update(fr.Ratings([-1, -1, user, user], [item, 999, unseen, item], [5, 4, 5, 5]))
    assert model.predict(user, unseen, clip=False) > before
    assert model.item_counts.sum() == len(small) + 3
    assert not {item, 999} & set(model.recommend(-1, n=999).items)
    assert unseen not in model.recommend(user, n=999).items
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        fr.load(tmp_path / "model").predict_matrix(), model.predict_matrix()
    )


def test_times_tell_old_events_from_new_ones():
    log = fr.Ratings([1, 1, 2], [5, 5, 6], weights=[-5, 1, 1], times=[1, 2, 3])
    model = fr.FunkSVD(rank=2).fit(log)
    before = answers(model)
    assert answers(model.update(fr.Ratings([1], [5], weights=[1], times=[2]))) == before
    model.update(fr.Ratings([1, 1, 1], [5, 5, 5], weights=[1, 3, 4], times=[2, 8, 9]))
    assert model.trainset.history.values.tolist() == [3, 1]


def test_an_older_rating_does_not_replace_a_newer_one():
    model = fr.FunkSVD(rank=2).fit(old := fr.Ratings([1, 2], [5, 5], [1, 5], [10, 10]))
    before = answers(model.update(fr.Ratings([1], [5], [4], [20])))
    with pytest.warns(fr.DataWarning, match="left out 1 rating.* older"):
        assert answers(model.update(old)) == before
    assert answers(model.update(fr.Ratings([1], [5], [4], [30]))) == before


@given(
    st.lists(
        st.tuples(*[st.integers(1, 2)] * 2, st.integers(1, 4), st.sampled_from([1, 1, 5, -3])),
        min_size=2,
    ),
    st.data(),
)
def test_overlapping_windows_count_each_event_once(log, data):
    """Each batch holds whole days, as far as they had gone when it was sent."""

    def made_of(events):
        users, items, days, weights = zip(*events, strict=True)
        return fr.Ratings(users, items, times=days, weights=weights)

    log = sorted(log, key=lambda event: event[2])
    stops = sorted(data.draw(st.sets(st.integers(1, len(log)), min_size=1)) | {len(log)})
    model = fr.FunkSVD(rank=2, epochs=1).fit(made_of(log[: stops[0]]))
    for start, stop in pairwise(stops):
        first_day = log[start][2] - data.draw(st.integers(0, 2))
        model.update(made_of([event for event in log[:stop] if event[2] >= first_day]))
    assert model.seen.whole.matrix.values.tolist() == made_of(log).weights.tolist()


def test_events_of_a_pairs_last_day(tmp_path):
    def on(day, weight, user=1):
        return fr.Ratings([user], [5], times=np.array([day], "datetime64[D]"), weights=[weight])

    fr.FunkSVD(rank=2).fit(on("2024-03-01", 1)).update(on("2024-03-01", 5)).save(tmp_path / "m")
    model = fr.load(tmp_path / "m", mmap=True).update(on("2024-03-01", -8))
    assert model.trainset.history.values.tolist() == [-2]
    with pytest.warns(fr.DataWarning, match="took 1 event.* as sent again"):
        assert model.update(on("2024-03-01", -8)).trainset.history.values.tolist() == [-2]
    model.update(on("2024-03-02", 1, user=0)).update(on("2024-02-01", 1, user=0))  # it came late
    assert model.seen.whole.matrix.values.tolist() == [2, -2]


def test_an_empty_batch_does_nothing(small, write):
    model = fr.FunkSVD(rank=2).fit(small)
    before = answers(model)
    with pytest.warns(fr.DataWarning, match="no rows"):
        from_file = fr.read_ratings(write("user,item,rating\n"))
    from_frame = fr.Ratings.from_frame(small.to_frame()[:0])
    for batch in (fr.Ratings([], []), from_file, from_frame, small.subset(small.values > 9)):
        assert answers(model.update(batch)) == before


def test_two_commands_that_update_one_file_both_count(small, write, tmp_path):
    fr.FunkSVD(rank=2).fit(small).save(path := tmp_path / "model")
    files = [write(f"user,item,rating\n{-n},1,5\n", f"{n}.csv") for n in range(1, 5)]
    runs = [
        threading.Thread(target=run, args=[["update", str(path), str(file), "-o", str(path)]])
        for file in [*files, write("")]
    ]
    for one in runs:
        one.start()
    for one in runs:
        one.join()
    assert fr.load(path).user_ids[:4].tolist() == [-4, -3, -2, -1]


def test_a_late_event_of_a_repeated_pair_is_counted_aloud():
    model = fr.FunkSVD(rank=2).fit(fr.Ratings([1, 1, 2], [1, 1, 2], times=[10, 30, 5]))
    with pytest.warns(fr.DataWarning, match="took 1 event.*only a new fit counts"):
        model.update(fr.Ratings([1], [1], times=[20]))

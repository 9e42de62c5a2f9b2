import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from support import CLEAN, rows

import funkrec as fr

IDS = st.sampled_from(
    [[3, 1, 2, 0], [2**63 - 1, -(2**63), 2**62, -5], ["0104257", "034545104X", "é", "31"]]
)


@given(
    IDS,
    IDS,
    st.lists(st.tuples(*[st.integers(0, 3)] * 4), min_size=1),
    st.booleans(),
    st.booleans(),
)
def test_order_and_repeats_match_a_dictionary(user_ids, item_ids, table, timed, add):
    table = [(user_ids[u], item_ids[i], value, time) for u, i, value, time in table]
    expected = {}
    for user, item, value, _ in sorted(table, key=lambda row: row[3] * timed):
        expected[user, item] = value + add * expected.get((user, item), 0)
    users, items, values, times = zip(*table, strict=True)
    with warnings.catch_warnings(action="ignore", category=fr.DataWarning):
        ratings = fr.Ratings(
            users, items, values, times if timed else None, repeats="sum" if add else "last"
        )
    assert rows(ratings) == [(*pair, value) for pair, value in sorted(expected.items())]


@pytest.mark.parametrize("stretch", [1, 10**12])
def test_many_rows_match_pandas(random, stretch):
    highs = {"user": 100_000, "item": 30, "rating": 5, "time": 3}
    frame = pd.DataFrame(
        {name: random.integers(high, size=600_000) for name, high in highs.items()}
    )
    frame["user"] *= stretch
    expected = frame.sort_values("time", kind="stable").drop_duplicates(
        ["user", "item"], keep="last"
    )
    with pytest.warns(fr.DataWarning, match=f"dropped {len(frame) - len(expected):,} earlier"):
        ratings = fr.Ratings.from_frame(frame)
    np.testing.assert_array_equal(ratings.to_frame(), expected.sort_values(["user", "item"]))


def test_interactions_count_repeats():
    ratings = fr.Ratings([1, 1, 2, 1], [5, 5, 5, 6])
    assert rows(ratings) == [(1, 5, 2), (1, 6, 1), (2, 5, 1)]
    assert not ratings.has_values


def test_awkward_arrays_are_accepted_and_left_alone():
    users = np.array([3, 0, 1, 0, 2, 0], ">i4")[::2]
    values = np.array([-1.5, 0, 2], ">f8")
    users.flags.writeable = values.flags.writeable = False
    assert rows(fr.Ratings(users, np.uint8([1, 1, 1]), values)) == [
        (1, 1, 0),
        (2, 1, 2),
        (3, 1, -1.5),
    ]
    assert users.tolist() == [3, 1, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1, 2], [1, np.nan]), "row 1: the rating nan"),
        (([1, 2], [1, 2], [np.inf, 1]), "row 0: the rating inf"),
        (([1, 2], [1, 2], [1, "good"]), "row 1: the rating 'good'"),
        (([1, None], [1, 2], [1, 2]), "row 1: the user id is missing"),
        ((np.array([1, np.nan]), [1, 2], [1, 2]), "row 1: the user id is missing"),
        (([1, 2], ["a", ""], [1, 2]), "row 1: the item id is missing"),
        (([1, "2"], [1, 2], [1, 2]), "all integers or all strings"),
        (([1.5, 2.0], [1, 2], [1, 2]), "no exact integer"),
        (([2**64, 2], [1, 2], [1, 2]), "as strings"),
        ((["x" * 5000], [1], [1]), "longer than the limit"),
        (([1, 2], [1], [1, 2]), "differ in length"),
    ],
)
def test_bad_input_names_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        fr.Ratings(*arguments)


def test_a_scale_must_hold_the_ratings():
    assert fr.Ratings([1], [1], [3], scale=(1, 5)).scale == (1, 5)
    with pytest.raises(ValueError, match="outside the scale"):
        fr.Ratings([1], [1], [7], scale=(1, 5))


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda columns: pd.DataFrame(columns).astype({"movieId": "category"}),
        lambda columns: pd.DataFrame(columns).set_index("userId"),
        lambda columns: pl.DataFrame(columns).cast({"movieId": pl.Categorical}),
    ],
)
def test_frames(make):
    users, items, values = map(list, zip(*CLEAN, strict=True))
    frame = make({"Rating": [*map(float, values)], "movieId": items, "userId": users})
    assert rows(fr.Ratings.from_frame(frame)) == CLEAN


def test_dates_in_frames_decide_repeats():
    times = pd.to_datetime(["2020-01-02", "2020-01-01"], utc=True)
    frame = pd.DataFrame({"who": [1, 1], "what": [2, 2], "stars": [5, 1], "when": times})
    with pytest.warns(fr.DataWarning):
        ratings = fr.Ratings.from_frame(frame, user="who", item="what", time="when")
    assert (rows(ratings), ratings.times[0]) == ([(1, 2, 5)], times[0].timestamp())


def test_matrices_keep_zeros():
    expected = [(0, 0, 0), (1, 1, -2)]
    assert rows(fr.Ratings.from_matrix([[0, np.nan], [np.nan, -2]])) == expected
    assert rows(fr.Ratings.from_matrix(sparse.csr_array(([0, -2], ([0, 1], [0, 1]))))) == expected
    labelled = pd.DataFrame([[0, None], [None, -2]], index=["a", "b"], columns=[7, 8])
    assert rows(fr.Ratings.from_matrix(labelled)) == [("a", 7, 0), ("b", 8, -2)]


@pytest.mark.parametrize("by", ["random", "user", "time"])
def test_splits_part_the_ratings(small, random, by):
    ratings = fr.Ratings(small.users, small.items, small.values, random.permutation(len(small)))
    train, test = ratings.split(0.2, by=by)
    assert sorted(rows(train) + rows(test)) == rows(ratings)
    assert len(test) == pytest.approx(0.2 * len(ratings), abs=15 if by == "user" else 0.5)
    assert set(train.item_ids) == set(train.items)
    assert rows(ratings.split(0.2, by=by)[1]) == rows(test)
    if by == "time":
        assert train.times.max() < test.times.min()
    else:
        assert rows(ratings.split(0.2, by=by, seed=1)[1]) != rows(test)
    if by == "user":
        assert set(train.users) == set(ratings.users)


def test_impossible_splits(small):
    with pytest.raises(ValueError, match="needs ratings with times"):
        small.split(by="time")
    with pytest.raises(ValueError, match="between 0 and 1"):
        small.split(10)
    with pytest.raises(ValueError, match="too few"):
        fr.Ratings([1], [1], [1]).split()


def test_the_core_of_a_long_chain():
    """Each round of peeling takes only its two ends, and a square at one end remains."""
    chain = np.arange(200_000)
    users, items = np.r_[chain // 2, -1, -1, 0], np.r_[(chain + 1) // 2, -1, 0, -1]
    assert [row[:2] for row in rows(fr.Ratings(users, items).core(2))] == [
        (-1, -1),
        (-1, 0),
        (0, -1),
        (0, 0),
    ]

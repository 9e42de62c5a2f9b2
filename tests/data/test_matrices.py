import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from support import rows

import funkrec as fr

from_matrix = fr.Ratings.from_matrix
DENSE = np.array([[5, 0, 0, 0], [0, 0, 0, 0], [3, 0, 0, 2], [0, 0, 1, 0]])
ENTRIES = [(0, 0, 5), (2, 0, 3), (2, 3, 2), (3, 2, 1)]
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "matrix",
    [
        *(sparse.coo_array(DENSE).asformat(form) for form in ("coo", "csc", "lil", "dok", "dia")),
        sparse.bsr_array(DENSE, blocksize=(2, 2)),
        np.ma.masked_equal(DENSE, 0),
        np.where(DENSE, DENSE, np.nan),
        pd.DataFrame(DENSE).astype(pd.SparseDtype(int, 0)),
        pd.DataFrame(np.where(DENSE, DENSE, np.nan)).astype(pd.SparseDtype(float)),
    ],
    ids=range(10),
)
def test_padding_is_no_rating_and_empty_rows_stay(matrix):
    ratings = from_matrix(matrix)
    assert (rows(ratings), ratings.has_values) == (ENTRIES, True)
    assert ratings.user_ids.tolist() == ratings.item_ids.tolist() == [0, 1, 2, 3]


def test_duplicates_are_repeats():
    for matrix in (
        sparse.coo_array(([4, 5], ([0, 0], [0, 0]))),
        sparse.csr_array(([4, 5], [0, 0], [0, 2])),
    ):
        with pytest.warns(fr.DataWarning, match="dropped 1 earlier"):
            assert rows(from_matrix(matrix)) == [(0, 0, 5)]
        assert rows(from_matrix(matrix, kind="weights")) == [(0, 0, 9)]
        assert matrix.data.tolist() == [4, 5]


def test_a_frames_labels():
    columns = {"user": ["b", "a", "c"], "20": [4.0, None, None], "10": [None, 2.0, None]}
    indexed = pd.DataFrame(columns).set_index("user").rename(columns=int)
    frames = indexed, indexed.astype(pd.SparseDtype(float)), indexed.reset_index()
    for frame in (*frames, pl.DataFrame(columns), pa.table(columns)):
        ratings = from_matrix(frame)
        assert rows(ratings) == [("a", 10, 2), ("b", 20, 4)]
        assert ratings.user_ids.tolist() == ["a", "b", "c"]


def test_a_wide_frames_users_are_its_index_or_its_first_column():
    frame = pd.DataFrame({"a": [4, 4], "b": [1, 2]}, pd.RangeIndex(1, 3))
    for wide in (frame, frame.reset_index(names="user").set_axis([9, 3])):
        for ratings in (from_matrix(wide), fr.Ratings.from_frame(wide, layout="wide")):
            assert rows(ratings) == [(1, "a", 4), (1, "b", 1), (2, "a", 4), (2, "b", 2)]


def test_zeros_and_ones():
    for matrix in (DENSE > 0, (DENSE > 0).astype(float), sparse.csr_array(DENSE > 0)):
        chosen = from_matrix(matrix)
        assert (rows(chosen), chosen.has_values) == ([(*e[:2], 1) for e in ENTRIES], False)
    assert from_matrix([[1, 0], [np.nan, 1]]).has_values
    assert len(from_matrix(DENSE > 0, scale=(0, 1))) == 16
    assert not from_matrix(sparse.csr_array(DENSE > 0) * 40).has_values


def test_confidences_are_weights(random):
    for values in (1 + 40 * random.integers(1, 6, (9, 9)), random.geometric(0.1, (30, 30))):
        with pytest.warns(fr.DataWarning, match='kind="weights".*kind="ratings"'):
            assert from_matrix(sparse.csr_array(values)).weights.tolist() == values.ravel().tolist()
        assert from_matrix(sparse.csr_array(values), kind="ratings").has_values
    assert from_matrix(sparse.csr_array(random.integers(101, size=(30, 30)))).has_values


def test_mostly_zeros_is_unclear():
    with pytest.warns(fr.DataWarning, match=r'missing=0.*kind="ratings"'):
        assert len(from_matrix(DENSE)) == 16
    assert (
        rows(from_matrix(DENSE, missing=0)) == rows(from_matrix(DENSE, kind="weights")) == ENTRIES
    )


def test_a_bad_entry_is_named():
    with pytest.raises(ValueError, match="row 1, column 0: the rating inf"):
        from_matrix([[1, 2], [np.inf, 3]])

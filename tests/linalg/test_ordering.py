import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from funkrec.core.arrays import distinct, offsets_of
from funkrec.linalg.csr import CSR


@given(st.lists(st.sampled_from([0, 1, 2, 3, 17, 64, 20_000]), min_size=1, max_size=6))
def test_rows_are_ordered_as_by_lexsort(lengths):
    size = sum(lengths)
    keys = np.random.default_rng(size).integers(5, size=(2, size))
    rows = CSR(offsets_of(lengths), np.zeros(size, np.int32), np.zeros(size, np.float32), 1)
    order = np.full(size, -1)
    rows.orders(*keys, use=lambda at, own: np.add(own, at.start, out=order[at]))
    np.testing.assert_array_equal(order, np.lexsort([*keys, rows.rows_at()]))


@given(st.lists(st.integers(-1, 40)))
def test_distinct_is_unique(indices):
    indices = np.array(indices, np.int32)
    np.testing.assert_equal(distinct(indices), np.unique(indices, return_inverse=True))

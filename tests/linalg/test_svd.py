import numpy as np
import pytest
import scipy.linalg
from scipy import sparse

import funkrec as fr

EXAMPLE = [
    [4, 19, 18, 15, 4],
    [7, 11, 5, 12, 7],
    [1, 17, 9, 10, 1],
    [2, 14, 16, 20, 2],
    [13, 3, 6, 8, 13],
]


def assert_orthonormal(found, tolerance):
    np.testing.assert_allclose(found.u.T @ found.u, np.eye(found.rank), atol=tolerance)
    np.testing.assert_allclose(found.vt @ found.vt.T, np.eye(found.rank), atol=tolerance)


def test_the_worked_example():
    found = fr.svd(EXAMPLE)
    np.testing.assert_allclose(found.s, [52.04189, 17.88957, 7.289431, 5.241076, 0], atol=1e-5)
    second, third = (found.truncate(rank).reconstruct()[0] for rank in (2, 3))
    np.testing.assert_allclose(
        second, [3.6198119, 18.656531, 15.810422, 17.501425, 3.6198119], rtol=1e-6
    )
    np.testing.assert_allclose(
        third, [3.701963, 19.099742, 15.556370, 17.224485, 3.701963], rtol=1e-6
    )
    np.testing.assert_allclose(found.rmse_by_rank()[1:3], [1.795602, 1.048215], rtol=1e-6)
    assert found.truncate(energy=0.9).rank == 2
    assert found.truncate(energy=1).rank == 4
    assert fr.svd(np.diag([30, 8, 3]), 1).energy == pytest.approx([900 / 973])
    assert_orthonormal(found, 1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix, np.array])
@pytest.mark.parametrize("shape", [(900, 500), (450, 1000)])
def test_leading_values_match_lapack(random, dtype, form, shape):
    matrix = (random.integers(1, 6, shape) * (random.random(shape) < 0.05)).astype(dtype)
    found, exact = fr.svd(form(matrix), 20), scipy.linalg.svdvals(matrix.astype(float))
    assert found.u.dtype == found.s.dtype == found.vt.dtype == dtype
    np.testing.assert_allclose(found.s, exact[:20], rtol=1e-4 if dtype == np.float32 else 1e-8)
    np.testing.assert_allclose(found.energy, exact[:20] ** 2 / (exact @ exact), rtol=1e-3)
    error = np.sqrt(np.mean((matrix - found.reconstruct()) ** 2))
    assert found.rmse_by_rank()[-1] == pytest.approx(error, rel=1e-4)
    assert (found.vt.max(axis=1) >= -found.vt.min(axis=1)).all()
    assert_orthonormal(found, 1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "values",
    [
        [0],
        [3, 2, 1],
        [1] * 600,
        [5] * 45 + [1] * 500,
        [1e20, 1e19],
        [1e-20, 1e-21],
        0.8 ** np.arange(600),
        [5] * 40 + list(np.linspace(4, 1, 500)),
    ],
)
def test_singular_repeated_and_extreme_values(values, dtype):
    diagonal = np.pad(np.array(values, dtype), (0, 600 - len(values)))
    found = fr.svd(sparse.diags_array(diagonal), 50)
    np.testing.assert_allclose(found.s, diagonal[:50], rtol=1e-3, atol=1e-4 * diagonal[0])
    assert_orthonormal(found, 1e-3)


def test_a_sparse_matrix_at_full_rank():
    matrix = sparse.random_array((40, 30), density=0.05, rng=0)
    np.testing.assert_allclose(fr.svd(matrix).reconstruct(), matrix.toarray(), atol=1e-12)


def test_a_thin_sparse_matrix():
    matrix = sparse.random_array((5000, 12), density=0.05, rng=0)
    np.testing.assert_allclose(fr.svd(matrix, 3).s, scipy.linalg.svdvals(matrix.toarray())[:3])


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, np.nan]], "FunkSVD"),
        ([[1, np.inf]], "infinite"),
        (sparse.csr_array([[np.nan]]), "FunkSVD"),
        (np.empty((0, 3)), "not empty"),
        ([[1j]], "real"),
    ],
)
def test_bad_matrices(matrix, message):
    with pytest.raises(ValueError, match=message):
        fr.svd(matrix)


def test_energy_beyond_the_values_computed():
    with pytest.raises(ValueError, match="compute more"):
        fr.svd(EXAMPLE, 1).truncate(energy=0.9)


def test_gesvd_takes_over_when_gesdd_fails(monkeypatch):
    working = scipy.linalg.svd

    def only_gesvd(matrix, lapack_driver="gesdd", **options):
        if lapack_driver == "gesdd":
            raise scipy.linalg.LinAlgError
        return working(matrix, lapack_driver=lapack_driver, **options)

    monkeypatch.setattr(scipy.linalg, "svd", only_gesvd)
    assert fr.svd(EXAMPLE).s[0] == pytest.approx(52.04189)


def test_the_recommender_is_the_zero_filled_reconstruction(small):
    u, s, vt = np.linalg.svd(small.to_sparse().toarray())
    np.testing.assert_allclose(
        fr.TruncatedSVD(rank=3).fit(small).predict_matrix(), u[:, :3] * s[:3] @ vt[:3], atol=1e-3
    )


def test_a_decomposition_unpacks():
    u, s, vt = fr.svd(EXAMPLE)
    np.testing.assert_allclose(u * s @ vt, EXAMPLE, atol=1e-12)


@pytest.mark.parametrize("tol", [0.1, 0.01, 1e-4])
def test_values_lie_within_the_tolerance(tol):
    matrix = sparse.random_array((1500, 900), density=0.02, rng=0)
    found, exact = fr.svd(matrix, 40, tol=tol), scipy.linalg.svdvals(matrix.toarray())[:40]
    np.testing.assert_allclose(found.s, exact, rtol=tol)
    assert_orthonormal(found, 1e-8)
    with pytest.raises(ValueError, match="tol must be a share"):
        fr.svd(matrix, 40, tol=0)


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-3])
def test_more_values_than_a_matrix_has(random, noise):
    matrix = random.normal(size=(1500, 5)) @ random.normal(size=(5, 900))
    matrix += noise * random.normal(size=matrix.shape)
    expected = scipy.linalg.svdvals(matrix)[:50]
    np.testing.assert_allclose(fr.svd(matrix, 50).s, expected, 1e-5, 1e-7 * expected[0])

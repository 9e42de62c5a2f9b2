"""The leading singular values of a large matrix, by restarted block Lanczos iteration."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from funkrec import kernels
from funkrec.core.arrays import aligned, aligned_zeros, even_bounds
from funkrec.core.parallel import CHUNK, parallel_map, spans
from funkrec.linalg.basis import BLOCK, Basis, block_gram
from funkrec.linalg.decomposition import Decomposition, product_svd

# A value's residual, as a share of it. This bounds its error, which is usually near the square.
TOLERANCE = {"float32": 1e-3, "float64": 1e-5}
NOISE = {"float32": 1.2e-8, "float64": 1e-14}  # rounding leaves this share of the largest in each
MOST_STEPS = 5000
MOST_CELLS = 1 << 27  # of a basis that is larger than it must be

Product = Callable[[np.ndarray], np.ndarray]


def leading_svd(matrix: Any, rank: int, tol: float | None, threads: int | None) -> Decomposition:
    if matrix.shape[0] < matrix.shape[1]:
        flipped = leading_svd(matrix.T, rank, tol, threads)
        return replace(flipped, u=flipped.vt.T, vt=flipped.u.T)
    cells = matrix.ravel("K") if isinstance(matrix, np.ndarray) else matrix.data
    # Squares of the cells must neither overflow nor vanish.
    size = max(float(cells.max(initial=0)), -float(cells.min(initial=0))) or 1.0
    times, transposed_times = parallel_map(
        lambda m: _product(m, threads), [matrix, matrix.T], threads
    )

    def gram_times(block: np.ndarray) -> np.ndarray:
        return transposed_times(times(block / size)) / size

    vectors = _leading_eigenvectors(gram_times, matrix.shape[1], rank, matrix.dtype, tol, threads)
    images = np.empty((matrix.shape[0], rank), matrix.dtype)
    block = aligned_zeros(len(vectors), BLOCK, matrix.dtype)
    for at in spans(rank, BLOCK):
        block[:, : at.stop - at.start] = vectors[:, at] / size
        images[:, at] = times(block)[:, : at.stop - at.start]
    found = product_svd(images, vectors)

    def squares(at: slice) -> float:
        return float(np.square(cells[at] / np.float64(size)).sum())

    total = sum(parallel_map(squares, spans(len(cells)), threads))
    remainder = size * max(total - float(found.s @ found.s), 0) ** 0.5
    u, s, vt = (
        part.astype(matrix.dtype, copy=False) for part in (found.u, found.s * size, found.vt)
    )
    return Decomposition(u, s, vt, remainder)


def _product(matrix: Any, threads: int | None) -> Product:
    if isinstance(matrix, np.ndarray):
        return matrix.__matmul__
    matrix = matrix.tocsr()
    offsets, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
    values = np.ascontiguousarray(matrix.data)
    tasks = list(pairwise(even_bounds(offsets, matrix.nnz // CHUNK + 1)))
    product = aligned_zeros(matrix.shape[0], BLOCK, matrix.dtype)

    def times(block: np.ndarray) -> np.ndarray:
        """The product, in memory that the next call uses again."""
        block = aligned(block)

        def multiply(task: tuple[int, int]) -> None:
            first, stop = task
            rows = offsets[first : stop + 1], columns, values
            kernels.rows.multiply(*rows, block, product[first:stop])

        parallel_map(multiply, tasks, threads)
        return product

    return times


def _leading_eigenvectors(
    times: Product, size: int, rank: int, dtype: np.dtype, tol: float | None, threads: int | None
) -> np.ndarray:
    """Of a symmetric matrix that has no negative eigenvalue, as columns."""
    room = min(
        max(min(9 * rank // 2, MOST_CELLS // size), 3 * rank, rank + 10 * BLOCK), size - BLOCK
    )
    basis, projected = Basis(size, room, dtype, threads), np.zeros((room, room))
    rest, earlier = np.zeros((size, BLOCK), dtype), np.zeros(rank)
    coupled, next_check = (
        0,
        2 * rank,
    )  # the newest block's image lies in the basis from `coupled` on
    for _ in range(MOST_STEPS):
        rest, used = times(basis.extend(rest)), basis.used
        newest, is_full = slice(used - BLOCK, used), used + BLOCK > room
        # Only rounding reaches the other vectors, and `extend` takes that away.
        projected[:used, newest] = 0
        projected[coupled:used, newest] = basis.take_from(rest, coupled)
        coupled = newest.start
        if not is_full and used < next_check:
            continue

        values, mixes = np.linalg.eigh(projected[:used, :used], "U")
        values, mixes = values[::-1], mixes[:, ::-1]
        tails = mixes[newest, :rank]
        residuals = np.abs(np.sum(tails * (block_gram(rest) @ tails), axis=0)) ** 0.5
        equal = TOLERANCE[dtype.name] * values[:rank] + NOISE[dtype.name] * values[0]
        allowed = equal if tol is None else equal + (tol - TOLERANCE[dtype.name]) * values[:rank]
        kept = (used + rank) // 2 if is_full else None
        if not (unsettled := int(np.count_nonzero(residuals > allowed))):
            # One run finds at most a block of equal values, so look again if there may be more.
            lower = values[BLOCK - 1 : rank]
            may_hide_more = (values[: len(lower)] - lower <= equal[BLOCK - 1 :]).any()
            if not may_hide_more or (is_full and (values[:rank] - earlier <= allowed).all()):
                return basis.mixed(mixes[:, :rank])
            if is_full:
                kept, earlier, rest = rank, values[:rank], np.zeros_like(rest)
        if kept:
            kept = min(-(-kept // BLOCK), room // BLOCK - 1) * BLOCK
            basis.take_from(rest)
            basis.restart(mixes[:, :kept])
            projected[:kept, :kept], coupled = np.diag(values[:kept]), 0
        # A check costs as much as several steps.
        next_check = basis.used + max(3 * unsettled, 2 * BLOCK, used // 10)
    raise np.linalg.LinAlgError(f"the leading {rank} singular values did not converge")

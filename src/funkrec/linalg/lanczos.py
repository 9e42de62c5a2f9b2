"""The leading singular values of a large matrix, by restarted block Lanczos iteration."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count, pairwise
from typing import Any

import numpy as np

from funkrec import kernels
from funkrec.core.arrays import LINE, aligned, aligned_zeros, even_bounds
from funkrec.core.parallel import CHUNK, parallel_map, spans
from funkrec.linalg.decomposition import Decomposition, gram, product_svd

BLOCK = LINE  # vectors at a time: a sparse product with a whole cache line costs little more
# A value's residual, as a share of it. This bounds its error, which is usually near the square.
TOLERANCE = {"float32": 1e-3, "float64": 1e-5}
MOST_STEPS = 5000

Product = Callable[[np.ndarray], np.ndarray]


def leading_svd(matrix: Any, rank: int, threads: int | None) -> Decomposition:
    if matrix.shape[0] < matrix.shape[1]:
        flipped = leading_svd(matrix.T, rank, threads)
        return replace(flipped, u=flipped.vt.T, vt=flipped.u.T)
    cells = matrix.ravel("K") if isinstance(matrix, np.ndarray) else matrix.data
    # Squares of the cells must neither overflow nor vanish.
    size = max(float(cells.max(initial=0)), -float(cells.min(initial=0))) or 1.0
    times, transposed_times = parallel_map(
        lambda m: _product(m, threads), [matrix, matrix.T], threads
    )

    def gram_times(block: np.ndarray) -> np.ndarray:
        return transposed_times(times(block / size)) / size

    vectors = _leading_eigenvectors(gram_times, matrix.shape[1], rank, matrix.dtype)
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


def _leading_eigenvectors(times: Product, size: int, rank: int, dtype: np.dtype) -> np.ndarray:
    """Of a symmetric matrix that has no negative eigenvalue, as columns."""
    random = np.random.default_rng(0)
    room = min(max(3 * rank, rank + 10 * BLOCK), size - BLOCK)
    basis, projected = np.empty((room, size), dtype), np.zeros((room, room))
    used, rest, earlier = 0, np.zeros((size, BLOCK), dtype), np.zeros(rank)
    for _ in range(MOST_STEPS):
        block = _orthonormal(rest, basis[:used], random)
        newest = slice(used, used + BLOCK)
        basis[newest], used = block.T, used + BLOCK
        rest = times(block)
        overlaps = basis[:used] @ rest
        projected[:used, newest] = overlaps
        rest -= basis[:used].T @ overlaps
        is_full = used + BLOCK > room
        if not is_full and (used < 2 * rank or used // BLOCK % 2):
            continue

        values, mixes = np.linalg.eigh(projected[:used, :used], "U")
        values, mixes = values[::-1], mixes[:, ::-1]
        tails = mixes[newest, :rank]
        residuals = np.abs(np.sum(tails * (gram(rest) @ tails), axis=0)) ** 0.5
        allowed = TOLERANCE[dtype.name] * values[:rank] + np.finfo(dtype).eps * values[0] / 10
        kept = (used + rank) // 2 if is_full else None
        if (residuals <= allowed).all():
            # One run finds at most a block of equal values, so look again if there may be more.
            lower = values[BLOCK - 1 : rank]
            may_hide_more = (values[: len(lower)] - lower <= allowed[BLOCK - 1 :]).any()
            if not may_hide_more or (is_full and (values[:rank] - earlier <= allowed).all()):
                return basis[:used].T @ mixes[:, :rank].astype(dtype)
            if is_full:
                kept, earlier, rest = rank, values[:rank], np.zeros_like(rest)
        if kept:
            kept = min(kept, room - BLOCK)
            basis[:kept] = mixes[:, :kept].T.astype(dtype) @ basis[:used]
            projected[:kept, :kept], used = np.diag(values[:kept]), kept
    raise np.linalg.LinAlgError(f"the leading {rank} singular values did not converge")


def _orthonormal(block: np.ndarray, basis: np.ndarray, random: "np.random.Generator") -> np.ndarray:
    """The block, orthonormal and orthogonal to the basis. Lost directions are drawn anew."""
    for attempt in count():
        squares, directions = np.linalg.eigh(gram(block))
        is_lost = squares <= max(1e-12 * squares[-1], 1e-60)
        block = block @ (directions / np.where(is_lost, np.inf, squares) ** 0.5).astype(block.dtype)
        if attempt and squares[0] > 0.25:  # the last projection took little, so it was accurate
            break
        block[:, is_lost] = random.standard_normal((len(block), is_lost.sum())) / len(block) ** 0.5
        block -= basis.T @ (basis @ block)
    return block

"""Ratings as the GPU's kernel reads them: rounds of users, by user and by item, in pieces."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from funkrec.linalg.csr import CSR

LONGEST_PIECE = 256  # steps: a launch lasts as long as its longest piece
GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly between 0 and 1


@dataclass(frozen=True)
class Turn:
    """What one side does in one round. The arrays lie on the device."""

    pieces: Any  # lines of the fields of `Piece` in `sweep.cu`
    cuts: Any  # and of `Cut`
    slots: int
    columns: Any
    values: Any
    steps: int

    @classmethod
    def of(
        cls, cupy: Any, first_row: int, offsets: Any, negatives: Any, columns: Any, values: Any
    ) -> "Turn":
        """From sparse rows, and how many negatives each draws."""
        positives = offsets[1:] - offsets[:-1]
        parts = (positives + negatives + LONGEST_PIECE - 1) // LONGEST_PIECE
        ends = cupy.cumsum(parts)
        numbers = cupy.arange(int(ends[-1]))
        rows = cupy.searchsorted(ends, numbers, side="right")
        part, of = numbers - (ends - parts)[rows], parts[rows]

        def share(counts: Any) -> tuple[Any, Any]:
            before = counts[rows] * part // of
            return before, counts[rows] * (part + 1) // of - before

        (before, own), (_, drawn) = share(positives), share(negatives)
        slot_ends = cupy.cumsum(parts * (parts > 1))
        slots = cupy.where(of > 1, slot_ends[rows] - of + part, -1)
        pieces = cupy.stack([first_row + rows, offsets[rows] + before, own, drawn, slots], axis=1)
        cut = cupy.flatnonzero(parts > 1)
        cuts = cupy.stack([first_row + cut, slot_ends[cut] - parts[cut], parts[cut]], axis=1)
        longest_first = cupy.argsort(-(own + drawn), kind="stable")
        return cls(
            *(pieces[longest_first].astype(np.int32), cuts.astype(np.int32), int(slot_ends[-1])),
            *(columns, values, len(columns) + int(negatives.sum())),
        )


def rounds_of(
    cupy: Any, matrix: CSR, bounds: np.ndarray, negatives: list[np.ndarray], shares: np.ndarray
) -> Iterator[tuple[Turn, Turn]]:
    """The users' and the items' turn, for the users between each two bounds.

    Args:
        negatives: how many each user and each item is to draw in an epoch, on average.
        shares: at each bound, the share of the items' negatives that the users before it have.
    """
    of_users, of_items = map(cupy.asarray, negatives)
    # Each row rounds at another fraction, so that rare rows do not all draw in one round, or never.
    user_phases, item_phases = (cupy.arange(len(side)) * GOLDEN % 1 for side in negatives)
    user_draws = (of_users + user_phases).astype(np.int64)
    item_draws = ((of_items * share + item_phases).astype(np.int64) for share in shares.tolist())
    every_item = cupy.arange(matrix.width + 1, dtype=np.int32)
    for (first, stop), draws in zip(pairwise(bounds.tolist()), pairwise(item_draws), strict=True):
        at = slice(matrix.offsets[first], matrix.offsets[stop])
        offsets = cupy.asarray(matrix.offsets[first : stop + 1] - at.start)
        items, values = cupy.asarray(matrix.columns[at]), cupy.asarray(matrix.values[at])
        order = cupy.argsort(items, kind="stable")
        users = (cupy.searchsorted(offsets, order, side="right") + (first - 1)).astype(np.int32)
        item_offsets = cupy.searchsorted(items[order], every_item)
        yield (
            Turn.of(cupy, first, offsets, user_draws[first:stop], items, values),
            Turn.of(cupy, 0, item_offsets, draws[1] - draws[0], users, values[order]),
        )

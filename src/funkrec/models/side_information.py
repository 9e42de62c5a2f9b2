"""User and item features, as a factor model takes them in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from funkrec.data.catalog import Catalog
from funkrec.data.projection import FeatureRows, Projection
from funkrec.data.ratings import Ratings
from funkrec.data.trainset import Trainset
from funkrec.estimator.state import compacted
from funkrec.linalg.dense import gram
from funkrec.linalg.least_squares import padded
from funkrec.linalg.rows import Rows
from funkrec.training.drift import Drift
from funkrec.training.factors import SIDES, Factors
from funkrec.training.priors import Design, Priors, known_share

Traits = Sequence[np.ndarray | None]  # for the users and the items: a short row for each id

TRAITS = 48  # directions of a catalogue's terms that are kept
COLD_RIDGE = 1.0
COLD_HALF = 200  # ratings, at which a row counts half: the well-known ones draw most ratings


@dataclass(frozen=True)
class FactorsWithPriors(Factors):
    """The users' biases are those of the present. Files of formats 1 and 2 have neither part."""

    priors: Priors | None = None
    drift: Drift | None = None
    user_projection: Projection | None = None  # what made the traits, for rows that come later
    item_projection: Projection | None = None

    def rows(self, side: int) -> np.ndarray:
        """Each user's or item's factors, and then its bias."""
        return np.column_stack([part.whole for part in self.side(SIDES[side])])

    def with_factors(self, factors: Any) -> Self:
        """The new factors must be linear in the present ones."""
        changed, maps = super().with_factors(factors), []
        for side in (0, 1) if self.priors else ():
            rank, both = (
                self.item_factors.shape[1],
                np.hstack([self.rows(side), changed.rows(side)]),
            )
            sums = gram(both, None)
            maps.append(np.zeros((rank + 1, changed.item_factors.shape[1] + 1)))
            maps[-1][:-1, :-1] = np.linalg.lstsq(
                sums[:rank, :rank], sums[:rank, rank + 1 : -1], 1e-6
            )[0]
            maps[-1][-1, -1] = 1
        return replace(changed, priors=self.priors and self.priors.mapped(maps))


@dataclass(frozen=True)
class SideInformation:
    """The traits of a trainset's ids. They are 0 for an id that is not described."""

    traits: Traits
    projections: Sequence[Projection | None]
    trainset: Trainset
    threads: int | None

    @classmethod
    def of(
        cls,
        people: Catalog | None,
        catalog: Catalog | None,
        trainset: Trainset,
        seed: int,
        threads: int | None,
    ) -> Self:
        sides = [(people, trainset.user_vocabulary), (catalog, trainset.item_vocabulary)]
        found = [
            (None, None) if table is None else Projection.of(table, ids, TRAITS, seed, threads)
            for table, ids in sides
        ]
        return cls([one[1] for one in found], [one[0] for one in found], trainset, threads)

    @classmethod
    def changed(
        cls,
        state: FactorsWithPriors,
        tables: Sequence[FeatureRows | None],
        trainset: Trainset,
        threads: int | None,
    ) -> Self:
        """A model's own, with other features for some ids. A side without any has no traits."""
        traits: list[np.ndarray | None] = [None, None]
        projections = state.user_projection, state.item_projection
        for side, (table, projection) in enumerate(zip(tables, projections, strict=True)):
            if table is None:
                continue
            if projection is None or not (
                known := state.priors and state.priors.features.traits(side)
            ):
                raise ValueError(
                    "this model has not kept how it read its features, since it comes from funkrec "
                    "0.2.0 or was saved without seen items: fit it again"
                )
            traits[side] = known.with_rows(table.rows, table.vectors(projection)).whole
        return cls(traits, projections, trainset, threads)

    def of_rated(self, rated: Ratings | None) -> Traits:
        """For the ids of these ratings, or for all."""
        if rated is None:
            return self.traits
        sides = zip(self.traits, self.trainset.places_of(rated), strict=True)
        return [None if traits is None else traits[places] for traits, places in sides]

    def completed(self, state: FactorsWithPriors) -> FactorsWithPriors:
        """With traits and rows for those who are only described."""
        for side, traits in enumerate(self.traits):
            if traits is not None and state.priors is not None:
                every: Any = {f"{SIDES[side]}_traits": Rows(traits)}
                priors = replace(state.priors, features=replace(state.priors.features, **every))
                every = {f"{SIDES[side]}_projection": self.projections[side]}
                state = self.with_cold_rows(replace(state, priors=priors, **every), side, traits)
        return state

    def with_cold_rows(
        self, state: FactorsWithPriors, side: int, traits: np.ndarray
    ) -> FactorsWithPriors:
        """Rows without ratings follow from their traits alone: their count of 0 says nothing."""
        counts = self.trainset.counts(SIDES[side]).whole
        if not len(cold := np.flatnonzero((counts == 0) & traits.any(axis=1))):
            return state
        features, rows = padded(np.ones(len(traits)), traits), state.rows(side)
        shares = known_share(counts, COLD_HALF)
        design = Design(features, [1, traits.shape[1]], shares, self.threads)
        weights = design.overlaps(padded(rows)) / (design.squares + COLD_RIDGE)[:, None]
        means = design.means(weights)[cold, : rows.shape[1]]
        return compacted(state.with_rows(SIDES[side], cold, means), self.trainset, {})

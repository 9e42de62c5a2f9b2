"""What `BayesianMF` and `FeatureSVD` share: priors from features, cold rows, and drift in time."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from funkrec.core.errors import warn
from funkrec.data.catalog import Catalog, check_catalog
from funkrec.data.ratings import Ratings
from funkrec.data.trainset import Trainset
from funkrec.estimator.state import settled, widened
from funkrec.linalg.csr import CSR
from funkrec.linalg.dense import gram
from funkrec.linalg.least_squares import padded
from funkrec.linalg.rows import Rows
from funkrec.linalg.subspace import embedding
from funkrec.models.factors import FactorModel
from funkrec.training.drift import Drift
from funkrec.training.factors import SIDES, Factors
from funkrec.training.folding import PriorMeans
from funkrec.training.priors import Design, Priors, known_share

TRAITS = 48  # directions of a catalogue's terms that are kept
COLD_RIDGE = 1.0
COLD_HALF = 200  # ratings, at which a row counts half: the well-known ones draw most ratings


@dataclass(frozen=True)
class FactorsWithPriors(Factors):
    """The users' biases are those of the present. Files of formats 1 and 2 have neither part."""

    priors: Priors | None = None
    drift: Drift | None = None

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


class DescribedModel(FactorModel):
    """A factor model whose rows lean towards what their features suggest."""

    catalog: Catalog | None = field(default=None, kw_only=False)
    people: Catalog | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.catalog is not None:
            check_catalog(self, self.catalog)
        if not isinstance(self.people, Catalog | None):
            from funkrec.files.people import read_people  # it loads PyArrow

            self.people = read_people(self.people)

    def learn_rated(self, ratings: Ratings, traits: list[Any], **inputs: Any) -> Any:
        """The state for the ratings' own ids. Each side has a row of traits for each, or None."""
        raise NotImplementedError

    def learn_described(self, ratings: Ratings, **inputs: Any) -> Any:
        """The same, and then rows for those who are only described."""
        if not ratings.has_values:
            warn(
                f"{type(self).__name__} learns from ratings, and interactions tell it next to "
                "nothing: use Hybrid or FunkSVD"
            )
        trainset, rated, traits = self.trainset, ratings.narrower or ratings, self._traits()
        if rated is ratings:
            state = self.learn_rated(ratings, traits, **inputs)
        else:
            # Without the further ids, a store is still one that workers can read.
            places = trainset.places_of(rated)
            narrow = self.with_state(None, Trainset.of(rated, with_times=True, in_order=False))
            own = [None if one is None else one[at] for one, at in zip(traits, places, strict=True)]
            state = widened(narrow.learn_rated(rated, own, **inputs), places, trainset)
            described: Any = {
                f"{side}_traits": Rows(one)
                for side, one in zip(SIDES, traits, strict=True)
                if one is not None
            }
            features = replace(state.priors.features, **described)
            state = replace(state, priors=replace(state.priors, features=features))
        for side, known in enumerate(traits):
            state = state if known is None else self._with_cold_rows(state, side, known)
        if state.drift is None:
            return state
        present = state.drift.at_present(np.arange(trainset.shape[0]))
        return replace(state, user_biases=Rows(state.user_biases.whole + present))

    def _traits(self) -> list[np.ndarray | None]:
        """For each side, a short row for each id from its catalogue: 0 for one that it lacks."""
        traits: list[np.ndarray | None] = []
        for side, catalog in zip(SIDES, (self.people, self.catalog), strict=True):
            if catalog is None:
                traits.append(None)
                continue
            from funkrec.data.features import features_of  # it loads SciPy

            terms = features_of(catalog, getattr(self.trainset, f"{side}_vocabulary"))
            rows, is_described = (
                embedding(terms, TRAITS, self.seed, self.threads),
                terms.row_counts() > 0,
            )
            rows[is_described] -= rows[is_described].sum(axis=0) / max(is_described.sum(), 1)
            traits.append(rows)
        return traits

    def _with_cold_rows(self, state: Any, side: int, traits: np.ndarray) -> Any:
        """Rows without ratings follow from their traits alone: their count of 0 says nothing."""
        counts = self.trainset.counts(SIDES[side]).whole
        if not len(cold := np.flatnonzero((counts == 0) & traits.any(axis=1))):
            return state
        features, rows = padded(np.ones(len(traits)), traits), state.rows(side)
        design = Design(
            features, [1, traits.shape[1]], known_share(counts, COLD_HALF), self.threads
        )
        weights = design.overlaps(padded(rows)) / (design.squares + COLD_RIDGE)[:, None]
        means = design.means(weights)[cold, : rows.shape[1]]
        return settled(state.with_rows(SIDES[side], cold, means), self.trainset, {})

    def prior_means(self, side: str, state: FactorsWithPriors) -> PriorMeans | None:
        if (priors := state.priors) is None:
            return None

        def of_users(choices: CSR, columns: Any, rows: Any) -> np.ndarray:
            return priors.means(0, priors.features.of_users(choices, columns, rows))

        def of_items(choices: CSR, columns: Any, rows: Any) -> np.ndarray:
            seen, nobody = self.trainset.seen, np.full(len(columns), -1, np.int32)
            histories = seen.take(columns).matrix if seen else choices.take(nobody)
            return priors.means(1, priors.features.of_items(choices, histories, rows))

        return of_users if side == "user" else of_items

    def knows_described(self, rank_by: str) -> bool:
        return self.people is not None

    @property
    def uses_times(self) -> bool:
        return getattr(self.state, "drift", None) is not None  # an epoch in validation has no field

    def rate_at(self, users: np.ndarray, items: np.ndarray, times: np.ndarray) -> np.ndarray:
        predictions = self.rate_pairs(users, items)
        if self.uses_times:
            predictions += self.state.drift.beyond_present(users, times)
        return predictions

    def _stored_params(self) -> dict[str, Any]:
        """The table of users becomes the short vectors that the model took from it."""
        priors, people = self.state.priors, None
        if self.people is not None and priors and priors.features.user_traits:
            vectors = {"traits": priors.features.user_traits.whole}
            people = Catalog(self.trainset.user_vocabulary, {}, {}, vectors=vectors)
        return self.portable_params() | {"people": people}

    def shareable(self) -> FactorsWithPriors:
        """The drift shows when each user rated, and the priors who chose what."""
        return replace(self.state, priors=None, drift=None)

"""The base of models that know items from a catalogue, rated or not."""

from dataclasses import dataclass, field

from funkrec.data.catalog import Catalog
from funkrec.data.ratings import Ratings
from funkrec.estimator.model import Model


@dataclass(kw_only=True, eq=False, repr=False)
class CatalogModel(Model):
    catalog: Catalog = field(kw_only=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.catalog, Catalog):
            raise TypeError(f"{type(self).__name__} takes a Catalog: see read_items")

    def _widened(self, ratings: Ratings) -> Ratings:
        return self.catalog.added_to(ratings)

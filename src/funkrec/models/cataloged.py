"""The base of models that know items from a catalogue, rated or not."""

from dataclasses import dataclass, field

from funkrec.catalog import Catalog
from funkrec.models.base import Model
from funkrec.ratings import Ratings


@dataclass(kw_only=True, eq=False, repr=False)
class CatalogModel(Model):
    catalog: Catalog = field(kw_only=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.catalog, Catalog):
            raise TypeError(f"{type(self).__name__} takes a Catalog: see read_items")

    def _widened(self, ratings: Ratings) -> Ratings:
        return self.catalog.added_to(ratings)

"""Turns ratings into predictions and recommendations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from funkrec import kernels  # noqa: F401 (chooses the instruction set)

if TYPE_CHECKING:
    from funkrec import datasets as datasets
    from funkrec import plots as plots
    from funkrec.catalog import Catalog as Catalog
    from funkrec.checks import DataWarning as DataWarning
    from funkrec.checks import DivergenceError as DivergenceError
    from funkrec.checks import NotFittedError as NotFittedError
    from funkrec.evaluation.comparison import Comparison as Comparison
    from funkrec.evaluation.comparison import compare as compare
    from funkrec.evaluation.comparison import cross_validate as cross_validate
    from funkrec.evaluation.metrics import evaluate as evaluate
    from funkrec.evaluation.tuning import tune as tune
    from funkrec.files.catalogs import read_items as read_items
    from funkrec.files.preparing import prepare as prepare
    from funkrec.files.reading import read_ratings as read_ratings
    from funkrec.linalg.decomposition import Decomposition as Decomposition
    from funkrec.linalg.decomposition import svd as svd
    from funkrec.measures import similarity as similarity
    from funkrec.models.base import Model as Model
    from funkrec.models.baseline import Baseline as Baseline
    from funkrec.models.bayesian import BayesianMF as BayesianMF
    from funkrec.models.content import ContentBased as ContentBased
    from funkrec.models.funksvd import FunkSVD as FunkSVD
    from funkrec.models.hybrid import Hybrid as Hybrid
    from funkrec.models.knn import ItemKNN as ItemKNN
    from funkrec.models.knn import UserKNN as UserKNN
    from funkrec.models.knowledge import KnowledgeBased as KnowledgeBased
    from funkrec.models.popular import Popular as Popular
    from funkrec.models.saving import load as load
    from funkrec.models.truncated_svd import TruncatedSVD as TruncatedSVD
    from funkrec.ratings import Ratings as Ratings
    from funkrec.results import Recommendations as Recommendations
    from funkrec.results import Similar as Similar
    from funkrec.store import Store as Store
    from funkrec.store import open_store as open_store

__version__ = "0.1.0"

# Each name is imported on first use, so that a program pays only for what it calls.
_HOMES = {
    "BayesianMF": "models.bayesian",
    "Baseline": "models.baseline",
    "Catalog": "catalog",
    "Comparison": "evaluation.comparison",
    "ContentBased": "models.content",
    "DataWarning": "checks",
    "Decomposition": "linalg.decomposition",
    "DivergenceError": "checks",
    "FunkSVD": "models.funksvd",
    "Hybrid": "models.hybrid",
    "ItemKNN": "models.knn",
    "KnowledgeBased": "models.knowledge",
    "Model": "models.base",
    "NotFittedError": "checks",
    "Popular": "models.popular",
    "Ratings": "ratings",
    "Recommendations": "results",
    "Similar": "results",
    "Store": "store",
    "TruncatedSVD": "models.truncated_svd",
    "UserKNN": "models.knn",
    "compare": "evaluation.comparison",
    "cross_validate": "evaluation.comparison",
    "evaluate": "evaluation.metrics",
    "load": "models.saving",
    "open_store": "store",
    "prepare": "files.preparing",
    "read_items": "files.catalogs",
    "read_ratings": "files.reading",
    "similarity": "measures",
    "svd": "linalg.decomposition",
    "tune": "evaluation.tuning",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("datasets", "plots"):
        return import_module(f"funkrec.{name}")
    if name not in _HOMES:
        hint = "; the models are FunkSVD and TruncatedSVD" if name == "SVD" else ""
        raise AttributeError(f"module 'funkrec' has no attribute {name!r}{hint}")
    return getattr(import_module(f"funkrec.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "datasets", "plots"]

"""`Estimator`: a model's options and fitted state, by scikit-learn's conventions."""

import inspect
from collections.abc import Callable
from dataclasses import Field, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform, get_type_hints

from funkrec.core.checks import check_threads
from funkrec.core.errors import NotFittedError
from funkrec.core.hints import hints_of
from funkrec.data.catalog import Catalog
from funkrec.data.ratings import Ratings, check_ratings
from funkrec.data.trainset import Trainset
from funkrec.estimator.state import freeze, settled, settled_trainset
from funkrec.files.atomic import PathLike
from funkrec.linalg.rows import Rows

# Every model class that has been defined, by the name that its files give it and by its module.
REGISTERED: dict[str, dict[str, type]] = {}
OUTSIDE = "outside:"


def stored_name(kind: type) -> str:
    return OUTSIDE * (not kind.__module__.startswith("funkrec.")) + kind.__name__


@dataclass(frozen=True)
class Traits:
    """What a model needs and can do.

    Attributes:
        needs_seen: it scores known users from their histories, so `seen=False` is refused.
        reads_order: it uses `Query.sequences`, so the order of each user's items is kept.
        takes_item_rows: `score` and `rate` also take a line of items for each person, and always
            return a new float32 array. That makes candidates per user fast.
        shows_ratings: its lists have a column of predicted ratings.
    """

    needs_seen: bool = True
    reads_order: bool = False
    takes_item_rows: bool = False
    shows_ratings: bool = False


def tunable(default: Any, low: float, high: float) -> Any:
    """An option that `tune` searches from low to high on a log scale, in the type of `low`."""
    return field(default=default, metadata={"tune": (low, high)})


def on_device() -> Any:
    """The option `device`. Like `threads`, it belongs to the machine, and is not saved."""
    return field(default="cpu", metadata={"machine": True})


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field, Field))
class Options:
    """Makes each subclass a dataclass of keyword options."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __init_subclass__(cls) -> None:
        if "__init__" in vars(cls):
            raise TypeError(
                f"{cls.__name__} must declare its options as annotated class attributes, "
                "and may check them in __post_init__; it cannot have an __init__"
            )
        dataclass(kw_only=True, eq=False, repr=False)(cls)
        REGISTERED.setdefault(stored_name(cls), {})[cls.__module__] = cls


class Estimator(Options):
    """Everything that is fitted lives in one `__dict__`, which is replaced and never changed.

    So a thread that has pinned it sees one model from start to end, whatever another does.
    """

    threads: int | None = None

    traits: ClassVar[Traits] = Traits()
    _rates_by_item_means: ClassVar[bool] = False
    if TYPE_CHECKING:
        state: Any = field(init=False)
        trainset: Trainset = field(init=False)

    def __post_init__(self) -> None:
        check_threads(self.threads)

    def learn(self, ratings: Ratings) -> Any:
        """Return the fitted state: a dataclass, which the return annotation names.

        `self.trainset` is set already. The state becomes `self.state`, and its fields become
        attributes of the model.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a learn method")

    @classmethod
    def takes(cls, name: str) -> bool:
        """Whether `fit` can use this further argument, such as `"checkpoint"`."""
        return name in inspect.signature(cls.learn).parameters

    def fit(
        self,
        ratings: Ratings,
        validation: Ratings | None = None,
        *,
        init: Any = None,
        checkpoint: PathLike | None = None,
        client: Any = None,
    ) -> Self:
        """Learn from ratings or a store, forgetting anything learnt before.

        Of funkrec's own models, `FunkSVD`, `FeatureSVD` and `Hybrid` take the further arguments.

        Args:
            ratings: the training data.
            validation: measured after each epoch. Training stops early and keeps the best epoch.
            init: an earlier model to start from, matched by id; or for `FunkSVD`, user and item
                factors with one row per sorted id.
            checkpoint: a folder in which to save progress. The same call resumes from it.
            client: a Dask client whose workers run the epochs. It needs a store.
        """
        check_ratings("fit", ratings)
        given = {"validation": validation, "init": init, "checkpoint": checkpoint, "client": client}
        inputs = {name: value for name, value in given.items() if value is not None}
        if refused := [name for name in inputs if not self.takes(name)]:
            raise ValueError(
                f"{type(self).__name__} takes no {refused[0]}; FunkSVD, FeatureSVD and Hybrid do"
            )
        draft = replace(self)
        sides = {"people": ratings.user_vocabulary, "catalog": ratings.item_vocabulary}
        for name, rated in sides.items():
            if isinstance(described := self.get_params().get(name), Catalog):
                sides[name] = described.added_to(rated)
        ratings = ratings.with_ids(*sides.values())
        draft.trainset = Trainset.of(
            ratings, hasattr(type(self), "update"), self.traits.reads_order
        )
        self.__dict__ = vars(draft.with_state(draft.learn(ratings, **inputs)))
        return self

    def with_state(self, state: Any, trainset: Trainset | None = None) -> Self:
        """A fitted model with these options and another state."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.get_params() | {"trainset": trainset or self.trainset, "state": state}
        freeze(state)
        return twin

    def pinned(self) -> Self:
        """This model as it is now, which a later `fit` or `update` does not reach."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__
        return twin

    def settled(self) -> Self:
        """The same, with the rows that updates added in their places in the order of the ids."""
        model = self.pinned()
        if not vars(model).get("_pairs_apart"):
            return model
        trainset, orders = settled_trainset(model.trainset)
        result = model.with_state(settled(model.state, trainset, orders), trainset)
        self._replace(model, result)
        return result

    def _replace(self, earlier: Self, later: Self) -> bool:
        """Become a later model, unless another thread has changed this one meanwhile."""
        expected, replacement = vars(earlier), vars(later)
        if is_current := self.__dict__ is expected:
            self.__dict__ = replacement
        return is_current

    def _change(self, change: Callable[[Self], Self]) -> None:
        while not self._replace(model := self.pinned(), change(model)):
            pass

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options by name."""
        return {option.name: getattr(self, option.name) for option in fields(self)}

    @classmethod
    def machine_options(cls) -> set[str]:
        """The options that belong to the machine, and that no file holds."""
        return {"threads"} | {one.name for one in fields(cls) if "machine" in one.metadata}

    def portable_params(self) -> dict[str, Any]:
        left_out = self.machine_options()
        return {name: one for name, one in self.get_params().items() if name not in left_out}

    def _stored_params(self) -> dict[str, Any]:
        """The options that a file or a pickle of the fitted model holds."""
        return self.portable_params()

    def set_params(self, **options: Any) -> Self:
        """Change options. What was learnt with the old ones is dropped."""
        self.__dict__ = vars(replace(self, **options))
        return self

    def __repr__(self) -> str:
        changed = [
            f"{option.name}={getattr(self, option.name)!r}"
            for option in fields(self)
            if getattr(self, option.name) is not option.default
            and repr(getattr(self, option.name)) != repr(option.default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __getattr__(self, name: str) -> Any:
        """The fields of the state and of the trainset, with rows in the order of the ids."""
        if name.startswith("_") or hasattr(type(self), name):
            return object.__getattribute__(self, name)  # a property's own error, if it has one
        kind = type(self.state) if "state" in vars(self) else self.state_type()
        is_own = name in getattr(kind, "__dataclass_fields__", ())
        if not is_own and name not in ("state", "trainset", *hints_of(Trainset)):
            hint = ": fit it again instead" * (name == "update")
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}{hint}")
        if "state" not in vars(self):
            raise NotFittedError(f"this {type(self).__name__} is not fitted: call fit first")
        model = self.settled()
        value = getattr(model.state if is_own else model.trainset, name)
        if isinstance(value, Estimator):
            return value.pinned()
        return value.whole if isinstance(value, Rows) else value

    @classmethod
    def state_type(cls) -> Any:
        """What `learn` says that it returns."""
        return get_type_hints(cls.learn, include_extras=True).get("return", Any)

    def __getstate__(self) -> dict[str, Any]:
        """Options and what was learnt, without anything cached. A fitted model needs no GPU."""
        model = self.settled()
        if "state" not in vars(model):
            return vars(replace(model))
        fitted = {"threads": model.threads, "trainset": model.trainset, "state": model.state}
        return model._stored_params() | fitted

    def _for_sharing(self, trainset: Trainset | None = None) -> Self:
        """With its shareable state, and without a table that describes people."""
        has_people = isinstance(self.get_params().get("people"), Catalog)
        private: Any = {"people": None} if has_people else {}
        return replace(self, **private).with_state(self.shareable(), trainset or self.trainset)

    def shareable(self) -> Any:
        """The state without anything from which one person's items could be read."""
        return self.state

    def _summarising_users(self) -> Any:
        """The state, with whatever it needs to know of the users in all once their rows go."""
        return self.state

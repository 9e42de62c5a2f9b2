"""Models to and from the tree in a model file."""

from dataclasses import dataclass, replace
from typing import Any

from funkrec.core.hints import hints_of
from funkrec.data.trainset import Trainset
from funkrec.estimator.estimator import OUTSIDE, Estimator, stored_name
from funkrec.estimator.sharing import without_histories, without_users
from funkrec.files.archive import Guard, write_archive
from funkrec.files.atomic import PathLike
from funkrec.files.codec import Decoder, to_tree


def save(model: Estimator, path: PathLike, seen: bool, users: bool) -> None:
    model, name = model.settled(), type(model).__name__
    if not users:
        model = without_users(model)
    elif not seen:
        model = without_histories(model)
    content = to_tree(model) | {"trainset": to_tree(model.trainset)}
    if content["model"].startswith(OUTSIDE):
        content["module"] = type(model).__module__  # only to tell apart classes of one name
        try:  # better now than when the file is all that is left
            restore(type(model), content, {}, {})
        except (ValueError, TypeError, NameError) as error:
            raise TypeError(
                f"{name} could not be loaded again: {error}. Its learn method must name the "
                "state's class as its return type, and the types must fit"
            ) from error
    write_archive(path, "model", content)


@to_tree.register
def _(model: Estimator) -> dict[str, Any]:
    """Without its trainset, which the models within a model share."""
    options = {name: to_tree(value) for name, value in model._stored_params().items()}
    return {"model": stored_name(type(model)), "options": options, "state": to_tree(model.state)}


def restore(
    kind: Any, content: dict[str, Any], guards: dict[int, Guard], machine: dict[str, Any]
) -> Any:
    trainset = Decoder(guards).decode(content["trainset"], Trainset)
    if kind.traits.needs_seen and trainset.seen is None:
        raise ValueError("it lacks who rated what")
    return ModelDecoder(guards, trainset=trainset, machine=machine).decode(content, kind)


@dataclass(kw_only=True)
class ModelDecoder(Decoder):
    trainset: Trainset
    machine: dict[str, Any]  # the options that no file holds

    def build(self, tree: dict[str, Any], kind: Any) -> Any:
        if not issubclass(kind, Estimator):
            return super().build(tree, kind)
        inner = replace(self, sizes=dict(zip(["users", "items"], self.trainset.shape, strict=True)))
        hints = hints_of(kind)
        options = {key: inner.decode(one, hints[key], key) for key, one in tree["options"].items()}
        state = inner.decode(tree["state"], kind.state_type(), "the state")
        options |= {name: self.machine[name] for name in kind.machine_options() & {*self.machine}}
        return kind(**options).with_state(state, self.trainset)

"""`update`: a fitted model takes in further ratings, in one step for its readers."""

from typing import Any

from funkrec.core.errors import RetrainWarning, warn
from funkrec.data.changes import with_ratings
from funkrec.data.placeholders import without_placeholders
from funkrec.data.ratings import Ratings, check_ratings
from funkrec.estimator.state import grown

RETRAIN_SHARE = 0.1  # of the pairs that a model was fitted on
# Changed rows lie apart from the others, until copying them costs more than putting them in place.
MOST_APART = 2048
MOST_ENTRIES_APART = 1 << 19


def update(target: Any, ratings: Ratings) -> None:
    """The model says what changes in its state through `_state_after`."""
    check_ratings("update", ratings, may_be_empty=True)
    target.trainset.check_has_users()
    if not len(ratings):
        return
    ratings = without_placeholders(ratings, target.trainset.typical_time)

    def updated(model: Any) -> Any:
        trainset, changes = with_ratings(model.trainset, ratings)
        if trainset is model.trainset:
            return model
        later = model._with_state(grown(model.state, trainset), trainset)
        later = later._with_state(later._state_after(changes, model.trainset))
        later._pairs_apart = vars(model).get("_pairs_apart", 0) + len(ratings)
        entries = trainset.seen.changed.matrix.size if trainset.seen else 0
        if later._pairs_apart > MOST_APART or entries > MOST_ENTRIES_APART:
            later = later._compacted()
        return later._ready_to_follow(model)

    target._change(updated)
    trainset = target.trainset
    if trainset.pairs_since_fit > RETRAIN_SHARE * trainset.pairs_at_fit:
        warn(
            f"a retrain is due: updates have added or changed over {RETRAIN_SHARE:.0%} of the "
            "pairs that the model was fitted on. fit(ratings, init=model) is a warm start",
            RetrainWarning,
        )

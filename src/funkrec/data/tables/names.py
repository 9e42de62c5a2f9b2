"""What the names in a header stand for."""

import re

# These stand for the rating only where no other column could.
WEAK_RATING_NAMES = ("r", "value", "vote")
NAMES = {
    "user": "user u uid customer cust reviewer member visitor reader profile account person client "
    "household shopper",
    "item": "item i iid movie film product book isbn asin parentasin song track artist anime game "
    "business article recipe joke sku stockcode const tconst",
    "rating": "rating score star overall rate grade " + " ".join(WEAK_RATING_NAMES),
    "weight": "weight count cnt play playcount listen listencount scrobble quantity qty hours "
    "hoursplayed minutes seconds duration playtime watchtime click clickcount view viewcount "
    "visit purchase purchasecount frequency confidence",
    "event": "event eventtype eventname type action actiontype behavior behaviour behaviortype "
    "interaction interactiontype",
    "time": "time timestamp ts t date datetime ratedat createdat unixreviewtime ratingtimestamp",
}
SESSION_NAMES = r"(session|basket|order|invoice|cart|receipt)(no|nr|number|key)?"
TITLE_NAMES = {"title", "name", "movietitle", "booktitle", "primarytitle"}
ROLES = {name: role for role, names in NAMES.items() for name in names.split()}


def simplified(name: str) -> str:
    """A column's name without case, punctuation, a type after a colon, or a closing "id"."""
    name = re.sub(r"[\W_]", "", re.sub(r":(token|float)(_seq)?$", "", name).casefold())
    return name if name in ("id", "uid", "iid") else name.removesuffix("id").removesuffix("idx")


def role_of(name: str) -> str | None:
    simple = simplified(name)
    role = ROLES.get(simple) or ROLES.get(simple.removesuffix("s"))
    if role in ("weight", "event") and name.lower().endswith("id"):  # visit_id counts nothing
        return None
    return role or ("rating" if simple.endswith("rating") else None)


def is_session(name: str) -> bool:
    """Instacart's order_number counts each user's orders, and so names a basket too."""
    return bool(re.fullmatch(SESSION_NAMES, simplified(name)))


def is_unnamed(name: str) -> bool:
    """Whether it is what pandas and R put above a row's number."""
    return not name or name.startswith(("Unnamed:", "__index_level_"))

"""How a tag is spelled. It is apart from `tags.py`, so that any reader's error can suggest tags."""

from fastmetrics._support.errors import option, say
from fastmetrics._support.types import TAGGING, Data

OUTSIDE = "O"
PREFIXES = "BIESLU"
# The type of a tag that is only a prefix, as seqeval calls it.
NO_TYPE = "_"
IF_TAGS = say(
    " If each row is a sequence of tags, ask for entity_f1, or pass ", option("task", TAGGING), "."
)
_SAMPLED_ROWS = 20


def split_tag(name: str) -> tuple[str, str] | None:
    """Return the prefix and the type of an entity's tag, or None if the name is no such tag."""
    prefix, hyphen, type_ = name.partition("-")
    if len(prefix) != 1 or prefix not in PREFIXES or (hyphen and not type_):
        return None
    return prefix, type_ or NO_TYPE


def is_tag(name: str) -> bool:
    """Return whether a name is a tag of one of the schemes."""
    return name == OUTSIDE or split_tag(name) is not None


def look_like_tags(rows: Data) -> bool:
    """Return whether the first of some rows hold only tags, and not just letters such as B or E."""
    try:
        head = rows[:_SAMPLED_ROWS]
        head = head.to_pylist() if hasattr(head, "to_pylist") else head
        items = [item for row in head for item in row]
    except TypeError:  # They are not all lists.
        return False
    if not all(isinstance(item, str) and is_tag(item) for item in items):
        return False
    return any(item == OUTSIDE or "-" in item for item in items)

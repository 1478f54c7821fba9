"""What the name of a column says about its role: ids, row numbers or labels."""

import re

# What a name says of its column, with the surest sign of ids first.
ID = re.compile(r"(sample_?)?ids?")
MAYBE_ID = re.compile(
    r".+_id|(image|img|row|item|uu|u)id|(sample|image|img|file|stimulus|item)(_?(name|path))?"
    r"|name|path|key"
)
INDEX = re.compile(r"|unnamed_0(_\d+)?|index|idx|level_0|index_level_\d+")
MAYBE_INDEX = re.compile(r"unnamed_\d+|row|row_?names?")
LABEL = re.compile(r"(class_)?labels?|class(es)?|targets?|category|split|fold")
# Words for what is noted about a sample. With a number at its end, a name is one of a series.
METADATA = re.compile(
    r"(.+_)?(labels?|lbl|class(es)?|targets?|category|cluster|split|fold|group|batch|digit|gt"
    r"|truth|pred(icted|iction)?|outcome|subject|patient|participant|speaker|session|condition"
    r"|species|idx|index|id|y_(true|train|test|hat))(_.*\D)?"
)


def plain_name(name: str) -> str:
    """Return a column's name in lower case, with underscores between its words."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=I[Dd]$)", "_", name).casefold()))


def singular(name: str) -> str:
    """Return the name that an array such as `image_ids` or `indices` would have as a column."""
    return re.sub(r"indices$|indexes$", "index", plain_name(name)).removesuffix("s")


def names_ids(name: str) -> bool:
    """Return whether a column of this name may hold ids or row numbers."""
    return any(each.fullmatch(plain_name(name)) for each in (ID, MAYBE_ID, INDEX, MAYBE_INDEX))

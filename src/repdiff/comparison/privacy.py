"""What a comparison holds of the user's inputs, and how they are left out."""

import re
from dataclasses import replace

from repdiff.comparison.result import Comparison
from repdiff.samples.dataset import Dataset

# One word with a digit or a file's suffix, such as "17", "doc-3f2a" or "cat/tabby.jpg".
_CODE = re.compile(r"(?=.*(\d|\.\w+$))[\w./:+#@-]+", re.ASCII)


def hide_text_ids(data: Dataset) -> Dataset:
    """Call the samples by their rows, unless all ids are codes.

    Tables of saved outputs often have the texts for their ids, and nothing in them says so.
    """
    if data.ids.dtype.kind in "iuf" or all(_CODE.fullmatch(str(name)) for name in data.ids):
        return data
    return replace(data, texts_are_ids=True)


def shows_inputs(found: Comparison) -> bool:
    """Whether the examples hold texts, tokens, images, or ids that may be texts."""
    return any(
        x.tokens or x.sample.text or x.sample.image or not _CODE.fullmatch(x.sample.id)
        for x in found.examples
    )

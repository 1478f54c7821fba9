"""What the jobs that write a results folder and those that read it agree on."""

import hashlib
from codecs import BOM_UTF8

# A line for each study.
FINDINGS = "tables/findings.txt"
# The figures leave their PNGs for the report, which so draws nothing a second time. `index.json`
# there has the `study`, `name`, `caption` and `file` of each. A published PNG is not copied.
PREVIEWS = ".previews"


def text_digest(content: bytes) -> str:
    """Return a text's SHA-256, whatever git or an editor has done to its line ends and BOM."""
    return hashlib.sha256(content.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")).hexdigest()

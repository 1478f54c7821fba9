"""What a file really is, when it is not the data that its name promises."""

from pathlib import Path


def describe_failed_download(path: Path) -> str | None:
    """A phrase such as "a web page" for the usual results of a failed download."""
    with path.open("rb") as file:
        start = file.read(512)
    if not start:
        return "empty"
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer"
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        return "a web page"
    return None


def unreadable(path: Path, expected: str, error: Exception) -> str:
    """The message for a file that its reader failed on."""
    cause = describe_failed_download(path) or f"truncated, damaged or of another format ({error})"
    return (
        f"{path} should be {expected}, but it is {cause}. "
        "Replace it, or remove it to have it downloaded."
    )

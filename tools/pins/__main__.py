"""Pin each costly rule whose code was edited, if its golden cases give the same files as before.

    make pins [RAISE="<rule>..."] [NEW="<case>..."]

A pin's `commit` holds code that gives the files of its version. It stays for as long as it can run
all cases. So an edit and its pin can be committed together, and a rebase loses nothing.
"""

import re
import sys
import tempfile
from argparse import ArgumentParser
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path

from pins.cases import CASES
from pins.trees import CODE, ROOT, Outcome, Runner, git
from repdiff.atomic import write_text
from repdiff.errors import InputError
from repdiff.pipeline.cache import pins
from repdiff.pipeline.cache.pins import PINS, Pin
from repdiff.pipeline.jobs.pinned import rule_digest

_PINS_FILE = Path(pins.__file__).resolve()
_FILES_SHOWN = 8


def update_pins(raised: Collection[str], new: Collection[str]) -> None:
    """The `raised` rules get a new version. The `new` cases may fail under the pinned commit."""
    digests = {rule: rule_digest(rule, ROOT / "scripts") for rule in PINS}
    due = {rule for rule in PINS if digests[rule] != PINS[rule].reviewed}
    due |= {*raised, *(CASES[name].rule for name in new)}
    if not due:
        print("Every rule is pinned already.")
        return
    # No earlier commit gives the files of a new version or a new case, so HEAD takes its place.
    head = _require_committed_code() if raised or new else None
    references = {rule: _find_commit(rule) for rule in due if rule not in raised}
    _check_cases([name for name, case in CASES.items() if case.rule in due], references, new)
    updated = {
        rule: Pin(pin.version + (rule in raised), digests[rule], head or pin.commit)
        for rule, pin in PINS.items()
    }
    _write_pins(updated)
    for rule in filter(due.__contains__, PINS):
        effect = "Its jobs run again." if rule in raised else "It keeps its keys."
        print(f"Pinned {rule} at version {updated[rule].version}. {effect}")
    print(f"Commit {_PINS_FILE.relative_to(ROOT)}.")


def _check_cases(names: list[str], references: Mapping[str, str], new: Collection[str]) -> None:
    """Run both sides at once, and refuse at the first case that fails or differs.

    `references` has the commit to compare with for each rule, except those that are raised.
    """
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as processes:
        runner = Runner(Path(scratch).resolve(), processes)
        working = runner.run_working_tree(names)
        pinned = {
            commit: runner.run_commit(
                commit, [name for name in names if references.get(CASES[name].rule) == commit]
            )
            for commit in set(references.values())
        }
        for number, (name, after) in enumerate(zip(names, working, strict=True), 1):
            if after.error:
                raise InputError(f"The case {name} fails in the working tree:\n\n{after.error}")
            commit, found = references.get(CASES[name].rule), "with nothing to compare with"
            if commit and not ((before := next(pinned[commit])).error and name in new):
                _require_same(name, before, after)
                found = "the same"
            print(
                f"{number:2}/{len(names)} {name}: {len(after.digests)} files, {found}", flush=True
            )


def _require_same(name: str, before: Outcome, after: Outcome) -> None:
    rule = CASES[name].rule
    commit = PINS[rule].commit
    if before.error:
        raise InputError(
            f"The case {name} fails under the pinned commit {commit}:\n\n{before.error}\n\n"
            "If the case tries a feature that you are adding, commit your code and run "
            f"`make pins NEW={name}`. If {rule} has been pinned with that feature already, write "
            f"a commit of that time as its `commit` in {_PINS_FILE.relative_to(ROOT)}."
        )
    old, new = before.digests, after.digests
    lines = [
        f"  {file} {'is new' if file not in old else 'differs' if file in new else 'is gone'}"
        for file in old | new
        if old.get(file) != new.get(file)
    ]
    if len(lines) > _FILES_SHOWN:
        lines[_FILES_SHOWN:] = [f"  and {len(lines) - _FILES_SHOWN} more"]
    if lines:
        raise InputError(
            "\n".join([f"In the case {name}, {rule} writes other files than at {commit}:", *lines])
            + f"\nIf that is meant, commit your code and run `make pins RAISE={rule}`. Users then "
            f"run every job of {rule} again, and all that follows from it."
        )


def _find_commit(rule: str) -> str:
    """Return the full hash of the rule's pinned commit."""
    try:
        return git("rev-parse", "--verify", f"{PINS[rule].commit}^{{commit}}")
    except InputError:
        raise InputError(
            f"{rule} is pinned to the commit {PINS[rule].commit}, which git does not find. Fetch "
            "the whole history. If that commit was rebased, write its new hash in "
            f"{_PINS_FILE.relative_to(ROOT)}."
        ) from None


def _require_committed_code() -> str:
    """Return the short hash of HEAD, which must hold the code that is being pinned."""
    if edited := git("status", "--porcelain", "--", *CODE, f":!{_PINS_FILE.relative_to(ROOT)}"):
        raise InputError(
            f"Later edits will be compared with this code, so commit it first:\n{edited}"
        )
    return git("rev-parse", "--short=12", "HEAD")


def _write_pins(updated: Mapping[str, Pin]) -> None:
    text = _PINS_FILE.read_text()
    for rule, pin in updated.items():
        fields = f'version={pin.version}, reviewed="{pin.reviewed}", commit="{pin.commit}"'
        text, lines = re.subn(rf'"{rule}": Pin\(.*\)', f'"{rule}": Pin({fields})', text)
        if lines != 1:
            raise InputError(f"{_PINS_FILE} must have the pin of {rule} on one line.")
    write_text(_PINS_FILE, text)


def main() -> None:
    parser = ArgumentParser(prog="make pins")
    parser.add_argument("--raise", dest="raised", nargs="*", default=[], choices=PINS)
    parser.add_argument("--new", nargs="*", default=[], choices=CASES)
    options = parser.parse_args()
    try:
        update_pins(options.raised, options.new)
    except InputError as error:
        sys.exit(f"\n{error}\n\nNothing was pinned.")


if __name__ == "__main__":
    main()

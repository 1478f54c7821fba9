"""Write the ledger, by which data sets and models keep the keys of an earlier commit.

    python tools/same_numbers/main.py <commit> [<why numbers have changed>]

Both commits make the same tiny data sets and models. A rule and its entry get a line if all their
files are identical, and if no statement has changed that the cases could reach and did not run.
Otherwise nothing is written, unless a reason is given. Then that code gets new keys.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inputs import write_inputs
from unseen import unseen

from repdiff.pipeline.cache.code import LEDGER, is_ours

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


@dataclass(frozen=True)
class Side:
    """A checkout, and what its cases made."""

    tree: Path
    cache: Path

    def start(self, inputs: Path) -> subprocess.Popen[bytes]:
        variables = os.environ | {"PYTHONPATH": str(self.tree / "src"), "OMP_NUM_THREADS": "1"}
        # So `auto` is the CPU, where numbers repeat exactly.
        variables["CUDA_VISIBLE_DEVICES"] = ""
        words = [HERE / "cases.py", inputs, self.cache, self.cache.with_suffix(".json")]
        return subprocess.Popen([sys.executable, *words], env=variables)

    def entries(self) -> dict[str, tuple[Path, dict[str, Any]]]:
        """Each one's folder and record, by lineage."""
        records = {f.parent: json.loads(f.read_bytes()) for f in self.cache.glob("*/*/record.json")}
        return {record["lineage"]: (folder, record) for folder, record in records.items()}

    def lines(self, record: dict[str, Any]) -> dict[Path, set[int]]:
        """The lines that ran in each of our files in a record's key."""
        ran = json.loads(self.cache.with_suffix(".json").read_bytes())
        modules = (self.tree / "src" / m.replace(".", "/") for m in record["modules"] if is_ours(m))
        files = [self.tree / "scripts" / f"{record['rule']}.py"]
        files += [module.with_suffix(".py") for module in modules if not module.is_dir()]
        return {file: set(ran.get(str(file), ())) for file in files}

    def keyed_as(self, record: dict[str, Any]) -> dict[str, str]:
        """What repdiff's own code put into that record's key."""
        if "own_code" not in record:
            return {m: d for m, d in record["modules"].items() if m == "script" or is_ours(m)}
        ledger = json.loads((self.tree / LEDGER.relative_to(ROOT)).read_bytes())
        return ledger.get(record["own_code"], {}).get("keyed_as", {"repdiff": record["own_code"]})


def contents(entry: Path) -> dict[str, Any]:
    """Its files, and the numbers among its facts, without what says who made them and when."""
    found: dict[str, Any] = {}
    for file in filter(Path.is_file, entry.rglob("*")):
        name = file.relative_to(entry).as_posix()
        if file.name == "zarr.json":
            found[name] = json.loads(file.read_bytes())
            found[name]["attributes"].pop("provenance", None)
        elif name == "record.json":
            facts = json.loads(file.read_bytes())["facts"].items()
            found |= {f"the fact {k}": value for k, value in facts if not isinstance(value, str)}
        elif name != "checksums.json":
            found[name] = file.read_bytes()
    return found


def compare(old: Side, new: Side) -> tuple[dict[str, Any], dict[str, set[str]]]:
    """The line for each digest of the present code, and what speaks against it."""
    lines: dict[str, Any] = {}
    faults: dict[str, set[str]] = defaultdict(set)
    before = old.entries()
    for lineage, (folder, record) in new.entries().items():
        own, settings = record["own_code"], record["settings"]
        entry = settings.get("network", settings)["entry"]
        lines.setdefault(own, {"rule": record["rule"], "entry": entry})
        if lineage not in before:
            faults[own].add(f"{folder.name} has other settings")
            continue
        old_folder, old_record = before[lineage]
        made, was = contents(folder), contents(old_folder)
        faults[own] |= {f"{folder.name}: {n} differs" for n in was if made.get(n) != was[n]}
        if "keyed_as" not in lines[own]:
            lines[own]["keyed_as"] = old.keyed_as(old_record)
            gone, added = unseen(old.lines(old_record)), unseen(new.lines(record))
            faults[own] |= {f"no case ran the old {text}" for text in gone - added}
            faults[own] |= {f"no case ran the new {text}" for text in added - gone}
    return lines, {own: found for own, found in faults.items() if found}


def main(commit: str, reason: str = "") -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        old, new = Side(scratch / "tree", scratch / "old"), Side(ROOT, scratch / "new")
        old.tree.mkdir()
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=old.tree, check=True)
        write_inputs(scratch / "inputs")
        processes = [side.start(scratch / "inputs") for side in (old, new)]
        if {process.wait() for process in processes} != {0}:
            sys.exit("A case failed.")
        lines, faults = compare(old, new)
        cases = len(new.entries())
    for own, found in faults.items():
        print(f"{lines[own]['rule']} {lines[own]['entry']}:", *sorted(found), sep="\n  ")
        lines[own].pop("keyed_as", None)
        lines[own]["changed"] = reason
    if faults and not reason:
        sys.exit("Add a case that runs those statements, or give the reason for new numbers.")
    ordered = sorted(lines.items(), key=lambda item: (item[1]["rule"], item[1]["entry"]))
    ledger = {own: line | {"compared_with": commit} for own, line in ordered}
    LEDGER.write_text(json.dumps(ledger, indent=1, sort_keys=False) + "\n")
    print(f"{cases} cases: {len(lines) - len(faults)} of {len(lines)} keep the keys of {commit}.")


if __name__ == "__main__":
    main(*sys.argv[1:])

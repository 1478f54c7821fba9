"""Why a job is stale: how it differs from an earlier entry of the cache with the same name."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from repdiff.pipeline.cache.code import is_ours, job_code
from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.cache.pins import keyed_settings
from repdiff.pipeline.cache.runtime_deps import changed_files

_PLACE = re.compile(r"\w+/(?P<name>.+)-[0-9a-f]{16}")
_UNSET = object()
_LONGEST_VALUE, _MOST_LISTED = 40, 3


def list_reasons(job: Job, record: Mapping[str, Any], scripts: Path, cache: Path) -> list[str]:
    """List each setting, file, module and upstream job in which `job` departs from `record`."""
    spec = json.loads(job.spec)
    needs = {need.place: need for need in job.needs}
    files = {file.identity: file.path for file in job.files}
    settings, replaced, upstream = [], [], []
    before, now = (keyed_settings(job.rule, own["settings"]) for own in (record, spec))
    for key, old, new in differences(before, now):
        if isinstance(new, str) and new in files:
            replaced.append(str(files[new]))
        elif isinstance(new, str) and new in needs and _shown(old) == _shown(new):
            upstream.append(title(needs[new]))
        else:
            settings.append(describe(key, old, new))
    code, made_by = _changed_code(spec, record, scripts), record["versions"]["repdiff"]
    if code and spec["pin"] is None and made_by != version("repdiff"):
        # Settings and modules would list what the new version has added or moved.
        return [f"upgrade: repdiff {made_by} → {version('repdiff')}"]
    kinds = {
        "setting": settings,
        "file": replaced,
        "code": code,
        "upstream": upstream,
    }
    if not any(kinds.values()):
        kinds["loaded by your code"] = list(changed_files(cache, record["key"]))
    if not any(kinds.values()) and record["key"] != job.key:
        kinds["computes something else"] = [e for e in spec["entries"] if not is_ours(e)]
    return [f"{kind}: {listed(found)}" for kind, found in kinds.items() if found]


def differences(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yield the innermost values in which two JSON documents differ, with their dotted keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in new | old:
            inner = f"{key}.{name}".removeprefix(".")
            yield from differences(old.get(name, _UNSET), new.get(name, _UNSET), inner)
    elif _are_alike_lists(old, new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{key}[{index}]")
    elif old != new:
        yield key, old, new


def describe(key: str, old: Any, new: Any) -> str:
    if old is _UNSET or new is _UNSET:
        return f"{key} {'added' if old is _UNSET else 'removed'}"
    before, after = _shown(old), _shown(new)
    if max(len(before), len(after)) <= _LONGEST_VALUE:
        return f"{key} {before} → {after}"
    if isinstance(old, list) and isinstance(new, list) and len(old) != len(new):
        return f"{key} {len(old)} → {len(new)} items"
    return key


def title(job: Job) -> str:
    return job.rule if job.name == job.rule else f"{job.rule} {job.name}"


def listed(items: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(items))
    more = len(distinct) - _MOST_LISTED
    return ", ".join(distinct[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def _are_alike_lists(old: Any, new: Any) -> bool:
    """Lists of numbers read best whole. Others may hold files and jobs."""
    alike = isinstance(old, list) and isinstance(new, list) and len(old) == len(new)
    return alike and not all(isinstance(item, int | float) for item in new)


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return place["name"] if (place := _PLACE.fullmatch(value)) else value
    return json.dumps(value, ensure_ascii=False, default=repr)


def _changed_code(spec: Mapping[str, Any], record: Mapping[str, Any], scripts: Path) -> list[str]:
    if spec["code"] == record["code"]:
        return []
    script = f"{spec['rule']}.py"
    code = job_code(scripts / script, spec["entries"], spec["registry"])
    old, new = record["modules"], code.modules
    if isinstance(record["pin"], int) and isinstance(spec["pin"], int):
        if record["pin"] != spec["pin"]:
            return [f"version {record['pin']} → {spec['pin']} of {spec['rule']}"]
        # The rule's own modules may differ, and are pinned as giving the same numbers.
        old, new = {m: found for m, found in old.items() if not is_ours(m)}, code.unpinned
        old.pop("script", None)
    elif isinstance(record["pin"], int) and record["versions"]["repdiff"] != version("repdiff"):
        return [f"an edit of {spec['rule']} that `make pins` has not pinned"]
    changed = [module for module in new | old if old.get(module) != new.get(module)]
    # An edited module is the cause, and those that it has begun or ceased to import the effect.
    changed.sort(key=lambda module: (module not in old or module not in new, module))
    names = [f"scripts/{script}" if module == "script" else module for module in changed]
    return names or [f"the registry or the pin of {spec['rule']}"]

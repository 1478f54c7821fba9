"""Saving the progress of a probing job, so that it can resume after it is killed."""

import time
from collections.abc import Callable, Mapping
from typing import Any

# Saves are this many seconds apart, or further where they would take over this share of the time.
SAVING_SECONDS, _SAVING_SHARE = 10.0, 0.02

# Tensors by name, and any JSON.
State = tuple[Mapping[str, Any], Any]


class ProbeCheckpoint:
    """The results of the parts that are finished, in order, and the state of the part under way.

    `save` takes tensors, the number of finished parts and JSON. `saved` is the tensors and the JSON
    of its last call. Without `save`, nothing is kept.
    """

    def __init__(
        self,
        save: Callable[[Mapping[str, Any], int, Any], None] | None = None,
        saved: State | None = None,
    ) -> None:
        tensors, notes = saved or ({}, {"results": [], "part": None})
        self._save, self._results, self._next = save, notes["results"], 0
        self._part = None if notes["part"] is None else (tensors, notes["part"])
        self._due = time.monotonic() + SAVING_SECONDS

    def once(self, compute: Callable[..., Any], *arguments: Any) -> Any:
        """Return the result of the job's next part, which is computed unless it was saved.

        The result must be JSON, and the caller must not change it.
        """
        if self._save is None:
            return compute(*arguments)
        if self._next == len(self._results):
            self._results.append(compute(*arguments))
            self.offer(lambda: ({}, None))
        self._next += 1
        return self._results[self._next - 1]

    def unfinished(self) -> State | None:
        """Return the saved state of the part that was interrupted. Later calls return None."""
        part, self._part = self._part, None
        return part

    def offer(self, state: Callable[[], State]) -> None:
        """Save the state of the part under way, if it is time to."""
        if self._save is not None and (now := time.monotonic()) >= self._due:
            tensors, part = state()
            self._save(tensors, len(self._results), {"results": self._results, "part": part})
            self._due = now + max(SAVING_SECONDS, (time.monotonic() - now) / _SAVING_SHARE)

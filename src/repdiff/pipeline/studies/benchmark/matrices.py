"""Each measure's value for every two of some networks or layers."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np

from repdiff.comparison.fitting import Predictions
from repdiff.comparison.heads import compare_heads
from repdiff.errors import InputError, ReliabilityWarning, warn
from repdiff.measures.own import checked_direction
from repdiff.measures.representation import Representation
from repdiff.measures.sweep import Settings, sweep
from repdiff.pipeline.jobs.pairwise import BETWEEN_HEADS
from repdiff.rows import Rows

# A measure, and the task of its heads if it has any.
Entrant = tuple[str, str]


@dataclass(frozen=True)
class BenchmarkModel:
    """Test features, and what the head of each task predicts for them."""

    features: Rows
    heads: Mapping[str, Predictions]


@dataclass(frozen=True)
class Measurer:
    """The `measures` to compute between networks, with `options` for those that need no heads."""

    measures: Sequence[str]
    options: Settings
    # Hundreds of pairs would each repeat a measure's warning, so only its first is passed on.
    _warned: set[str] = field(default_factory=set)

    def similarities(self, members: Sequence[BenchmarkModel]) -> dict[Entrant, np.ndarray]:
        """Return each measure's matrix over all pairs.

        Distances are negated, and a refusal is NaN.
        """
        places = list(permutations(range(len(members)), 2))
        inputs = [Representation(member.features) for member in members]
        found = {}
        for name in self.measures:
            for task in members[0].heads if name in BETWEEN_HEADS else [""]:
                if task:
                    heads = [member.heads[task] for member in members]
                    values = [
                        compare_heads(heads[i], heads[j], [name]).values[name] for i, j in places
                    ]
                else:
                    values = self._measure_pairs(name, [(inputs[i], inputs[j]) for i, j in places])
                found[name, task] = matrix = np.zeros((len(members),) * 2)
                sign = 1 if checked_direction(name, self.options.get(name)) == "similarity" else -1
                matrix[tuple(np.transpose(places))] = sign * np.array(values)
                # Rounding must not split the tie between a pair's two orders.
                if np.allclose(matrix, matrix.T, rtol=1e-9, atol=0):
                    found[name, task] = (matrix + matrix.T) / 2
        return found

    def seconds(self, name: str, a: BenchmarkModel, b: BenchmarkModel) -> float:
        """Time one measure on one pair with nothing cached, in seconds of processor time."""
        pair, start = (Representation(a.features), Representation(b.features)), time.process_time()
        self._measure_pairs(name, [pair])
        return time.process_time() - start

    def _measure_pairs(
        self, name: str, pairs: list[tuple[Representation, Representation]]
    ) -> list[float]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ReliabilityWarning)
            results = sweep(pairs, {name: self.options[name]})
        outcomes = [results[pair][name] for pair in pairs]
        failed = [f"{o} It has no score there." for o in outcomes if isinstance(o, InputError)]
        for kind, said in (("failure", failed), ("warning", [str(w.message) for w in caught])):
            first = f"The first {kind} of {name}"
            if said and self._warned.isdisjoint([first, said[0]]):
                warn(f"{first}: {said[0]}")
            self._warned.update([first, said[0]] if said else [])
        return [np.nan if isinstance(outcome, InputError) else outcome for outcome in outcomes]

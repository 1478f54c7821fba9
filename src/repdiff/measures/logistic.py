"""Penalised logistic regression on uncorrelated features, and the choice of its penalty."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

# On the gradient of the mean loss, in coordinates where every direction has about unit variance.
TOLERANCE = 1e-7
# A design of more values is kept in a temporary file, in blocks that fit a processor's cache.
MOST_HELD, _BLOCK_VALUES = 1 << 23, 1 << 17
_C_GRID = 10.0 ** np.arange(-4, 4.5, 0.5)


class Design:
    """A design matrix, which a fit reads hundreds of times. A large one is in a temporary file."""

    def __init__(self, blocks: Iterable[np.ndarray], count: int, width: int) -> None:
        self.count, self.width = count, width
        self._held = np.concatenate(list(blocks)) if count * width <= MOST_HELD else None
        if self._held is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            for block in blocks:
                self._file.write(np.ascontiguousarray(block).data)
        self.squares = sum(np.sum(block**2, axis=0) for _, block in self.blocks()) / count

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each block of rows with its slice. A block is overwritten by the next."""
        if self._held is not None:
            yield slice(None), self._held
            return
        buffer = np.empty((max(64, _BLOCK_VALUES // self.width), self.width))
        self._file.seek(0)
        for start in range(0, self.count, len(buffer)):
            block = buffer[: self.count - start]
            self._file.readinto(block.data)
            yield slice(start, start + len(block)), block

    def only(self, chosen: np.ndarray) -> "Design":
        """Return the design of the rows where `chosen` is true."""
        blocks = (block[chosen[rows]] for rows, block in self.blocks())
        return Design(blocks, int(chosen.sum()), self.width)

    def with_ones(self, scales: np.ndarray) -> np.ndarray | None:
        """Return the transpose above a row of ones, with rows scaled. On disk, return None."""
        if self._held is None:
            return None
        return np.ascontiguousarray(
            np.vstack([self._held.T, np.ones(self.count)]) * scales[:, None]
        )


def solve(
    z: Design, labels: np.ndarray, c: float, start: np.ndarray, tolerance: float = TOLERANCE
) -> tuple[np.ndarray, float]:
    """Fit by L-BFGS, and return the weights with the largest entry of the remaining gradient.

    The weights have a row for each class, with the bias last.
    """
    n = z.count
    # A softmax has a curvature of about a tenth of the variance, and the penalty adds 1 / (C n).
    scales = 1 / np.sqrt(np.append(z.squares + 10 / (c * n), 1))
    whole, penalty = z.with_ones(scales), np.append(scales[:-1] ** 2 / (c * n), 0)

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(start.shape)
        if whole is not None:
            losses = _to_residuals(scores := weights @ whole, labels)
            gradient = scores @ whole.T
        else:
            plain, losses, gradient = weights * scales, np.zeros(2), np.zeros(start.shape)
            for rows, block in z.blocks():
                scores = plain[:, :-1] @ block.T + plain[:, -1:]
                losses += _to_residuals(scores, labels[rows])
                gradient[:, :-1] += scores @ block
                gradient[:, -1] += scores.sum(axis=1)
            gradient *= scales
        loss = losses[0] / n + (losses[1] / n + np.sum(penalty * weights**2) / 2)
        return loss, (gradient / n + penalty * weights).ravel()

    limits = {"gtol": tolerance, "ftol": 0, "maxiter": 5000, "maxcor": 30}
    found = minimize(
        loss_and_gradient, (start / scales).ravel(), jac=True, method="L-BFGS-B", options=limits
    )
    return found.x.reshape(start.shape) * scales, float(np.abs(found.jac).max())


def _to_residuals(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Turn scores, classes × rows, into probabilities minus the truth, in place.

    Return the two sums that add up to the cross-entropy.
    """
    correct = labels * len(labels) + np.arange(len(labels))
    scores -= scores.max(axis=0)
    behind = -scores.ravel()[correct].sum()
    totals = np.exp(scores, out=scores).sum(axis=0)
    scores /= totals
    scores.ravel()[correct] -= 1
    return np.array([behind, np.log(totals).sum()])


def zeros_for(z: Design, labels: np.ndarray) -> np.ndarray:
    """Return weights of zero in the shape that `solve` starts from."""
    return np.zeros((labels.max() + 1, z.width + 1))


def choose_c(z: Design, problems: Sequence[np.ndarray], held: np.ndarray) -> float:
    """Return the C with the least loss on the `held` rows, summed over the vectors of labels."""
    fitting, checking = z.only(~held), z.only(held)
    solutions = [zeros_for(z, labels) for labels in problems]
    losses: list[float] = []
    for c in _C_GRID:
        losses.append(0)
        for at, labels in enumerate(problems):
            solutions[at] = found = solve(
                fitting, labels[~held], c, solutions[at], 100 * TOLERANCE
            )[0]
            truth = labels[held]
            for rows, block in checking.blocks():
                scores = log_softmax(block @ found[:, :-1].T + found[:, -1], axis=1)
                losses[-1] -= scores[np.arange(len(scores)), truth[rows]].sum() / len(truth)
        # Weak penalties are the slow ones to fit, and past the minimum they only overfit more.
        if len(losses) - np.argmin(losses) > 3:
            break
    return float(_C_GRID[np.argmin(losses)])

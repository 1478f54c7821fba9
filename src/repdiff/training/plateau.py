"""Early stopping for a training in rounds, which keeps the weights of the best round."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class Plateau:
    """Rounds continue while they raise the mean of `score()` by more than the setting `tolerance`.

    Each round ends with a learning rate near zero, so its score has little of the steps' noise.
    """

    def __init__(
        self,
        network: nn.Module,
        score: Callable[[], np.ndarray],
        scores: int,
        settings: Mapping[str, Any],
    ) -> None:
        self._network, self._score = network, score
        self._max_rounds, self._tolerance = settings.get("rounds", 1), settings.get("tolerance", 0)
        self._scores = torch.full((self._max_rounds, scores), torch.nan, dtype=torch.float64)
        self._best = {name: value.clone() for name, value in network.state_dict().items()}

    @property
    def means(self) -> list[float]:
        """List the mean score of each round so far."""
        return [mean for mean in self._scores.mean(1).tolist() if not np.isnan(mean)]

    def state(self) -> dict[str, Tensor]:
        """Return the tensors that a checkpoint must hold. A single round needs none."""
        best = {f"best/{name}": value for name, value in self._best.items()}
        return best | {"scores": self._scores} if self._max_rounds > 1 else {}

    def end_round(self) -> bool:
        """Score the round that has just ended, and return whether another should follow."""
        earlier = self.means
        self._scores[len(earlier)] = torch.from_numpy(self._score())
        gain = self.means[-1] - max(earlier, default=-np.inf)
        if gain > 0:
            for name, value in self._network.state_dict().items():
                self._best[name].copy_(value)
        self._network.train()
        return gain > self._tolerance and len(self.means) < self._max_rounds

    def restore_best(self) -> list[float]:
        """Give the network the weights of its best round, and return that round's scores."""
        self._network.load_state_dict(self._best)
        return self._scores[int(np.argmax(self.means))].tolist()

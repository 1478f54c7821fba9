"""The arithmetic of a streamed pass on a torch device. All is float64, which TF32 never touches."""

from dataclasses import dataclass, field

import numpy as np
import torch

# Rows travel to the device in their own type where torch has it, which is less to copy.
_NATIVE = frozenset(map(np.dtype, ("float16", "float32", "float64", "uint8", "int8")))


@dataclass
class TorchArithmetic:
    """The arithmetic of one pass, which keeps each view's shift and projection on the device."""

    device: torch.device | str
    kept: dict[int, torch.Tensor] = field(default_factory=dict)

    def block(
        self, raw: np.ndarray, shift: np.ndarray | None, projection: np.ndarray | None
    ) -> torch.Tensor:
        block = (
            self._to_device(raw)
            if shift is None
            else self._to_device(raw) - self._keep_on_device(shift)
        )
        return block if projection is None else block @ self._keep_on_device(projection)

    def totals(self, block: torch.Tensor) -> np.ndarray:
        return self.to_numpy(block.sum(dim=0))

    def to_float64(self, product: torch.Tensor) -> torch.Tensor:
        return product

    def to_numpy(self, values: torch.Tensor) -> np.ndarray:
        return values.cpu().numpy()

    def _keep_on_device(self, values: np.ndarray) -> torch.Tensor:
        if id(values) not in self.kept:
            self.kept[id(values)] = self._to_device(values)
        return self.kept[id(values)]

    def _to_device(self, values: np.ndarray) -> torch.Tensor:
        # torch takes neither read-only memory nor negative strides.
        copy = np.array(values, values.dtype if values.dtype in _NATIVE else np.float64, order="C")
        return torch.from_numpy(copy).to(self.device).double()

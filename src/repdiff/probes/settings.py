"""The settings of all probes. The defaults are those of a full-scale study."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from repdiff import settings
from repdiff.probes.registry import READS


def _grid(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Check and sort a list of values, so that its order changes neither results nor keys."""
    if not values:
        raise ValueError("should list at least one value")
    if len(set(values)) < len(values):
        raise ValueError("should not list a value twice")
    return tuple(sorted(values))


Count = Annotated[settings.Count, Field(ge=1)]
Two = Annotated[settings.Count, Field(ge=2)]
Positive = Annotated[settings.Number, Field(gt=0)]
NotNegative = Annotated[settings.Number, Field(ge=0)]
Share = Annotated[settings.Number, Field(gt=0, le=1)]
Counts = Annotated[tuple[Count, ...], AfterValidator(_grid)]
Positives = Annotated[tuple[Positive, ...], AfterValidator(_grid)]
NotNegatives = Annotated[tuple[NotNegative, ...], AfterValidator(_grid)]


class ProbeSettings(BaseModel):
    """How probes are sized, trained and chosen. docs/probes.md explains each setting."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    scaling: Literal["scalar", "whiten"] = Field(
        default="scalar", description="Or `whiten`: how the inputs of trained probes are scaled."
    )
    learning_rates: Positives = Field(
        default=(1e-3,), description="Adam's rates, among which the validation rows choose."
    )
    batch_size: Count = Field(default=128, description="The rows in each of its steps.")
    steps: Count | None = Field(
        default=69_120, description="The budget: 15 epochs of dSprites' 589,824 training rows."
    )
    epochs: Positive | None = Field(default=None, description="The budget, in place of `steps`.")
    max_steps: Count | None = Field(
        default=None, description="A probe that is still improving may train up to this long."
    )
    checks: int = Field(default=20, ge=4, description="How often a probe is validated.")
    tolerance: Share = Field(
        default=0.005, description="The gain in validation score that counts as still improving."
    )
    jacobian_rows: Count = Field(
        default=10_000, description="The most rows at which an MLP's Jacobian is measured."
    )
    width_multipliers: Positives = Field(
        default=(2, 4, 8, 12, 16, 32, 64, 128, 256, 512),
        description="The widths of the MLPs, as multiples of the number of factors.",
    )
    ridges: NotNegatives = Field(
        default=(0.0, 1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0),
        description="The penalties of `least_squares`, times the mean column variance.",
    )
    fourier_features: Counts = Field(
        default=tuple(2**power for power in range(4, 18)),
        description="The numbers of random features of `fourier`.",
    )
    bandwidths: Positives = Field(
        default=(0.25, 0.5, 1.0, 2.0),
        description="Its bandwidths, times the scaled rows' root mean square length.",
    )
    trees: Count = Field(default=100, description="The trees in a forest.")
    depths: Counts = Field(default=(1, 2, 4, 8, 16, 32), description="Their greatest depths.")
    split_features: Literal["all", "sqrt"] = Field(
        default="all", description="The features that a split considers. `sqrt` is faster."
    )
    forest_rows: int = Field(default=50_000, ge=2, description="The most rows that a forest fits.")
    r2_kept: Share = Field(
        default=0.99, description="The share of the R² that `compactness` has components keep."
    )
    disentanglement_rows: Two = Field(
        default=10_000, description="The most rows on which `disentanglement` is scored."
    )
    data_rows: Two = Field(default=10_000, description="The most rows of a `data_curve`.")
    data_bins: Two = Field(
        default=4, description="Its classes for a factor that is not categorical."
    )
    trace_steps: Count = Field(default=691_200, description="The steps that a trace follows.")
    trace_multiplier: Count = Field(default=16, description="The width multiplier of its MLP.")
    trace_points: int = Field(default=30, ge=2, description="How often it is scored.")

    @model_validator(mode="before")
    @classmethod
    def _epochs_replace_the_default_steps(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("epochs") is not None:
            return {"steps": None, **given}
        return given

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("give the budget as steps or as epochs: exactly one of them")
        if self.steps and self.max_steps and self.max_steps < self.steps:
            raise ValueError(f"max_steps ({self.max_steps}) is below steps ({self.steps})")
        return self

    def read_by(self, name: str) -> dict[str, Any]:
        """Return the settings that one family or analysis reads, and no others, as plain JSON."""
        return self.model_dump(mode="json", include=set(READS[name]))

"""The sections of the configuration that say how classifiers are trained and attacked."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError

from repdiff.settings import Count, Number, RowLimit, Section, explain, refuse_unknown_keys

# How each recipe of Table 3 differs from `training`, and the recipe that it is compared with.
RECIPES: dict[str, dict[str, Any]] = {
    "plain": {"baseline": None, "flip": False, "crop_padding": 0},
    "flip": {"baseline": "plain", "crop_padding": 0},
    "crop": {"baseline": "plain", "flip": False},
    "standard": {"baseline": "plain"},
    "noise": {"baseline": "plain", "flip": False, "crop_padding": 0, "noise": 0.1},
    "large_lr": {"baseline": "standard", "learning_rate": 0.1, "lr_milestones": []},
    "small_lr": {"baseline": "standard", "learning_rate": 0.01, "lr_milestones": []},
    "adversarial": {"baseline": "standard", "pgd_epsilon": 8 / 255},
}
STANDARD = "standard"


def _from_fraction(value: Any) -> Any:
    if not (isinstance(value, str) and "/" in value):
        return value
    try:
        above, below = value.split("/")
        return float(above) / float(below)
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"{value!r} is no number. Write one as 0.03 or as 8/255.") from None


# Below 1, so that 8 for 8/255 is refused.
Pixels = Annotated[Number, Field(ge=0, lt=1), BeforeValidator(_from_fraction)]


class Training(Section):
    epochs: Count = Field(default=200, ge=1, description="Passes over the training images.")
    batch_size: Count = Field(
        default=128, ge=2, description="Rows that do not fill a last batch sit that epoch out."
    )
    learning_rate: Number = Field(default=0.1, gt=0, description="The first rate of SGD.")
    momentum: Number = Field(default=0.9, ge=0, lt=1, description="Its momentum.")
    weight_decay: Number = Field(default=5e-4, ge=0, description="It applies to all parameters.")
    lr_milestones: list[Annotated[Number, Field(gt=0, lt=1)]] = Field(
        default=[0.5, 0.75], description="The shares of all steps after which the rate falls."
    )
    lr_decay: Number = Field(default=0.1, gt=0, le=1, description="The factor by which it falls.")
    flip: bool = Field(
        default=True,
        description="Mirror half of the images. It never applies to digits or SVHN, nor to images "
        "of your own without `flip: true`.",
    )
    crop_padding: Count = Field(
        default=4,
        ge=0,
        le=32,
        description="Crop at random from this many pixels of black padding, up to 32.",
    )
    noise: Pixels = Field(
        default=0.0, description="The deviation of Gaussian noise, where pixels run from 0 to 1."
    )
    pgd_epsilon: Pixels = Field(
        default=0.0,
        description="Above 0, train on images that ℓ∞ PGD has moved this far, such as `8/255`.",
    )
    pgd_steps: Count = Field(default=7, ge=1, description="The steps of that PGD.")
    pgd_step_size: Pixels = Field(default=2 / 255, gt=0, description="The length of each.")
    precision: Literal["float32", "tf32", "bfloat16"] = Field(
        default="float32",
        description="`tf32` and `bfloat16` (mixed precision) can be faster on a recent GPU, for "
        "a small network only with `compile`. They "
        "apply to training alone.",
    )

    def recipe(self, flippable: bool) -> dict[str, Any]:
        """Return a training job's settings. Those that have no effect stay out of its key."""
        unused = set() if self.pgd_epsilon else {"pgd_steps", "pgd_step_size"}
        return self.model_dump(exclude=unused) | {"flip": self.flip and flippable}


class Attack(Section):
    epsilon: Pixels = Field(default=8 / 255, gt=0, description="The radius of the ℓ∞ ball.")
    steps: Count = Field(default=20, ge=1, description="The steps of PGD, from a random start.")
    step_size: Pixels = Field(default=2 / 255, gt=0, description="The length of each.")
    rows: RowLimit = Field(
        default=None, description="How many test images to attack; `null` is all."
    )


def resolve_recipes(given: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the `baseline` and the changed settings of each recipe, built in or the user's."""
    recipes = {}
    for name in {**RECIPES, **given}:
        try:
            own = refuse_unknown_keys(given.get(name), ["baseline", *Training.model_fields])
            changes = {**RECIPES.get(name, {}), **own}
            baseline = changes.pop("baseline", STANDARD)
            checked = Training.model_validate(changes).model_dump(exclude_unset=True)
        except ValidationError as error:
            raise ValueError(f"{name}.{explain(error, heading='')}") from None
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        if baseline == name:
            raise ValueError(f"{name}.baseline: that is the recipe itself. Name another, or null.")
        none = baseline in (None, "null", "None")
        recipes[name] = {"baseline": None if none else str(baseline), **checked}
    return recipes

"""How tables and figures look. The plan reads this module, so it imports nothing heavy."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, field_validator

from repdiff.report.names import BUILT_IN, Heading, heading
from repdiff.settings import Count, Distinct, Number, Section, Several, explain, require

# In inches: one column, and the whole text. NeurIPS and ICLR pages have a single column.
WIDTHS = {"icml": (3.25, 6.75), "neurips": (5.5, 5.5), "iclr": (5.5, 5.5)}
# For colour-blind readers. Okabe and Ito's has a grey in place of its pale yellow.
PALETTES = {
    "okabe-ito": "#0072B2 #D55E00 #009E73 #CC79A7 #E69F00 #56B4E9 #000000 #737373",
    "tol": "#332288 #CC6677 #117733 #AA4499 #DDCC77 #88CCEE #44AA99 #882255",
    "grey": "#000000 #555555 #888888 #AAAAAA",
}
# The only settings that tables read.
WORDING = {"names", "show"}
TEMPLATE = Path(__file__).with_name("page.html.jinja")


def _hex(colour: str) -> str:
    if not re.fullmatch(r"#[0-9A-Fa-f]{6}", colour):
        raise ValueError(f'{colour!r} is no colour. Write one as "#0072B2", with the quotes.')
    return colour


Colour = Annotated[str, AfterValidator(_hex)]


class Selection(Section):
    """What one study shows, and in which order. An empty list shows everything."""

    models: Distinct[str] = Field(default=[], description="Pairs of these models.")
    tasks: Distinct[str] = Field(default=[], description="These downstream tasks.")
    measures: Distinct[str] = Field(
        default=[], description="These columns and panels, in the studies of pairs."
    )
    recipes: Distinct[str] = Field(default=[], description="These training recipes.")
    layers: Distinct[str] = Field(default=[], description="These layers, in heat maps.")
    datasets: Distinct[str] = Field(default=[], description="These factor data sets.")
    representations: Distinct[str] = Field(default=[], description="These curves.")
    factors: Distinct[str] = Field(default=[], description="These factors; means cover all.")


class Style(Section):
    """The `style` section of the configuration, which sets how tables and figures look."""

    venue: Literal["icml", "neurips", "iclr"] = Field(
        default="icml", description="Whose page the figures fit."
    )
    columns: Count = Field(
        default=2, ge=1, le=2, description="How many columns a figure spans, if the page has two."
    )
    width: Annotated[Number, Field(ge=2.5, le=20)] | None = Field(
        default=None, description="A width in inches, in place of `venue` and `columns`."
    )
    font: str = Field(
        default="serif",
        min_length=1,
        description="`serif` (like Times), `sans`, or the name of an installed font.",
    )
    font_size: Number = Field(default=9, ge=7, le=14, description="In points.")
    palette: str | Several[Colour] = Field(
        default="okabe-ito", description="`okabe-ito`, `tol`, `grey`, or a list of colours."
    )
    colours: dict[str, Colour] = Field(
        default={}, description="The colour of single models, tasks, recipes or representations."
    )
    colour_map: Literal["viridis", "cividis", "magma", "gray"] = Field(
        default="viridis", description="For heat maps."
    )
    formats: Several[Literal["pdf", "svg", "png"]] = Field(
        default=["pdf", "png"], description="The files that are written for each figure."
    )
    footnote: bool = Field(
        default=True,
        description="Print the scale and data under a figure whose data are not official, or "
        "whose models were kept.",
    )
    names: dict[str, str] = Field(
        default={}, description="What to print for a model, task, recipe, layer, measure or such."
    )
    show: dict[str, Selection] = Field(
        default={}, description="For each study, the rows and curves to show, in order."
    )

    @field_validator("palette", mode="before")
    @classmethod
    def _known_palette(cls, given: Any) -> Any:
        """Check the palette early, since Pydantic would report a failure of the union twice."""
        if not isinstance(given, list):
            require([str(given)], PALETTES, "palette")
            return given
        return [_hex(str(colour)) for colour in given]

    @classmethod
    def checked(cls, given: Any, where: str) -> Self:
        """Validate a style as a user gave it. `where` begins any message."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise explain(error, f"{where}: ") from None

    def name(self, column: str, name: object) -> str:
        """Return what to print for a value in `column`. The user's names go before ours."""
        name = str(name)
        return self.names.get(name, BUILT_IN.get(column, {}).get(name, name))

    def measure(self, name: str) -> Heading:
        """Return the heading of a measure. The user's name for it goes before ours."""
        return Heading(self.names[name]) if name in self.names else heading(name)

    @property
    def inches(self) -> float:
        return self.width or WIDTHS[self.venue][self.columns - 1]

    @property
    def cycle(self) -> list[str]:
        return PALETTES[self.palette].split() if isinstance(self.palette, str) else self.palette

"""The look that all figures share: fonts, and one colour and marker for each thing."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib.style
from matplotlib.font_manager import get_font_names

from repdiff.errors import InputError
from repdiff.report.settings import Style

MARKERS = "osD^vP<>X"
DPI = 200
# Each with the font of its mathematics. These come with Matplotlib, and so are the same anywhere.
_FONTS = {"sans": ("DejaVu Sans", "dejavusans"), "serif": ("STIXGeneral", "stix")}
_SETTINGS = {
    "axes.titlesize": "medium",
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.35,
    "legend.borderaxespad": 0.1,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "grid.color": "0.92",
    "axes.axisbelow": True,
    "lines.markersize": 4,
    "lines.linewidth": 1.1,
    "pdf.fonttype": 42,
    "svg.hashsalt": "repdiff",
    "savefig.dpi": DPI,
}
# A place in the palette for each kind of representation, and a line for how it was trained.
_REPRESENTATIONS = {
    "noisy_labels": (7, "X", "-"),
    "uniform_mix": (5, "v", "--"),
    "random_mix": (4, "^", "-"),
    "raw": (6, "s", "-"),
    "conv_random": (2, "<", ":"),
    "conv_supervised": (2, ">", "-"),
    "resnet18_random": (0, "d", ":"),
    "resnet18_imagenet": (1, "o", "-"),
    "resnet18_supervised": (0, "D", "-"),
    "vae": (3, "P", "-"),
    "beta_vae": (3, "*", "--"),
}


@dataclass(frozen=True)
class Theme:
    """A style, and the order in which names first appeared, which fixes their colours everywhere.

    A model and the task that it was trained on are one thing, of the kind "model".
    """

    style: Style
    order: dict[str, list[str]] = field(default_factory=dict)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Apply the style within the block, on Matplotlib's defaults and not the user's own."""
        family, maths = _FONTS.get(self.style.font, (self.style.font, "custom"))
        if family not in get_font_names():
            raise InputError(
                f"style: font: there is no font {family!r}. Install it, or use serif or sans."
            )
        fonts = {
            # The second has the letters that the first may lack.
            "font.family": list(dict.fromkeys([family, "DejaVu Sans"])),
            "font.size": self.style.font_size,
            "legend.title_fontsize": self.small,
            "mathtext.fontset": maths,
            **{"mathtext.rm": family, "mathtext.it": f"{family}:italic", "mathtext.cal": family},
        }
        with matplotlib.style.context(["default", _SETTINGS, fonts]):
            yield

    @property
    def small(self) -> float:
        return max(7, self.style.font_size - 1)

    @property
    def line(self) -> float:
        """Return the height of a line of text in inches. Figures grow with it."""
        return 1.25 * self.style.font_size / 72

    @property
    def letter(self) -> float:
        """Return the approximate width of a letter, in inches."""
        return (0.46 if self.style.font == "serif" else 0.56) * self.style.font_size / 72

    def reserve_colours(self, kind: str, names: Iterable[str]) -> None:
        """Give each new name of this kind the next colour."""
        order = self.order.setdefault(kind, [])
        fixed = _REPRESENTATIONS if kind == "representation" else {}
        order += [name for name in dict.fromkeys(names) if name not in (*order, *fixed, "")]

    def look(self, kind: str, name: str) -> dict[str, Any]:
        """Return a name's colour, marker and line, which keep series apart in grey print too."""
        self.reserve_colours(kind, [name])
        if name in self.order[kind]:
            place = self.order[kind].index(name)
            look = {"marker": MARKERS[place % len(MARKERS)], "linestyle": "-"}
            if kind == "representation":
                look |= {"linestyle": "-.", "markerfacecolor": "white"}
        else:
            place, marker, line = _REPRESENTATIONS[name]
            look = {"marker": marker, "linestyle": line}
        cycle = self.style.cycle
        return look | {"color": self.style.colours.get(name, cycle[place % len(cycle)])}

    def name(self, column: str, name: str) -> str:
        """Return what to print for a value in `column`, not yet escaped for Matplotlib."""
        return self.style.name(column, name)

    def text(self, plain: str, inches: float | None = None) -> str:
        """Escape plain text for Matplotlib, and break it into lines of at most about `inches`."""
        letters = max(8, int((inches or self.style.inches - 0.7) / self.letter))
        lines = [""]
        # Names such as google-bert/bert-base-uncased break best after their punctuation.
        for piece in re.findall(rf"[^ /_-]{{1,{letters}}}[ /_-]*|[ /_-]", " ".join(plain.split())):
            if lines[-1] and len(lines[-1] + piece.rstrip()) > letters:
                lines.append("")
            lines[-1] += piece
        # Dollars would start mathematics, and a legend skips what starts with an underscore.
        text = "\n".join(line.rstrip() for line in lines).replace("$", r"\$")
        return f"\u200b{text}" if text.startswith("_") else text

    def label(self, measure: str, inches: float | None = None) -> str:
        """Return the label of a measure's axis, as mathematics where it has that form."""
        heading = self.style.measure(measure)
        return heading.maths or self.text(heading.text, inches)

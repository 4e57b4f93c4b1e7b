"""What every plot shares. Figures are made without pyplot, so they need no screen."""

import io
import warnings
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeAlias

from mdpserve.errors import InvalidInput
from mdpserve.labels import shown

try:
    from matplotlib.axes import Axes
    from matplotlib.backend_bases import FigureCanvasBase
    from matplotlib.figure import Figure
except ModuleNotFoundError:
    raise InvalidInput(
        'plots need matplotlib: `pip install ".[plot]"` in mdpserve\'s folder'
    ) from None

__all__ = ["Axes", "File", "Plot", "check_plot_file", "finished", "literal", "tidy"]

File: TypeAlias = str | PathLike[str]


class Plot(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), dpi=120, layout="constrained")

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with warnings.catch_warnings():  # a label's script may be missing from the font
            warnings.filterwarnings("ignore", "Glyph .* missing")
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def literal(text: str, limit: int = 24) -> str:
    """Text that matplotlib will not read as mathematics."""
    return shown(text, limit).replace("$", r"\$")


def tidy(axes: Axes, title: str, across: str, up: str) -> None:
    axes.set_title(title, loc="left", fontsize=11)
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)


def check_plot_file(file: File) -> None:
    if Path(file).suffix.lower()[1:] not in FigureCanvasBase.get_supported_filetypes():
        raise InvalidInput(f"a plot's name must end in .png, .svg or .pdf, unlike {_named(file)}")


def finished(plot: Plot, file: File | None) -> Plot:
    if file is not None:
        check_plot_file(file)
        try:
            plot.savefig(file)
        except OSError as error:
            raise InvalidInput(f"cannot write {_named(file)}: {error.strerror}") from None
    return plot


def _named(file: File) -> str:
    return shown(fspath(file), limit=None)

"""Learning curves as a picture."""

import importlib.util
import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from streamboost.cli.support.tables import printable
from streamboost.core.errors import InputError

if TYPE_CHECKING:
    from streamboost.scoring.curves import Curves

_FORMATS = (".png", ".svg", ".pdf")
_BASELINE_STYLES = {"majority": ":", "mean": ":", "last_label": "--"}


def check_plot(path: Path) -> None:
    """Fails now, and not after the run, if the picture cannot be drawn."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"--plot takes a file that ends in {', '.join(_FORMATS)}, not {path}")
    if importlib.util.find_spec("matplotlib") is None:
        raise InputError("--plot needs matplotlib: pip install matplotlib")


def plot_curves(curves: "Curves", amounts: bool, window: int, title: str, path: Path) -> None:
    if not curves.points:
        raise InputError("there is nothing to plot: no event was answered and then scored")
    import matplotlib
    from matplotlib import ticker
    from matplotlib.figure import Figure

    events = [count for count, _ in curves.points]
    settled = curves.points[len(events) // 10 :]  # the first swings would flatten the rest
    with matplotlib.rc_context({"text.parse_math": False, "svg.fonttype": "none"}):
        figure = Figure(figsize=(11, 4.8), layout="constrained")
        figure.suptitle(printable(title))
        score = "RMSE" if amounts else "Accuracy"
        titles = (f"{score} so far", f"{score} of the last {window:,} events")
        for panel, axes in enumerate(figure.subplots(1, 2)):
            for name in curves.points[-1][1]:
                values = [s[name][panel] if name in s else math.nan for _, s in curves.points]
                style = _BASELINE_STYLES.get(name)
                color = "0.45" if style else None
                axes.plot(events, values, style or "-", color=color, lw=1.3, label=printable(name))
            shown = [pair[panel] for _, scores in settled for pair in scores.values()]
            if amounts:
                axes.set_ylim(0, 1.05 * max(shown) or 1)
            else:
                axes.set_ylim(max(0, min(shown) - 0.03), min(1.005, max(shown) + 0.03))
                axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
            axes.set(title=titles[panel], xlabel="events")
            axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
            axes.grid(alpha=0.25)
        handles, labels = axes.get_legend_handles_labels()
        figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(path, dpi=130)

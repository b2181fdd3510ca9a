"""Plot summary statistics: mitosis detection scores and track speeds."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from flowgraph.metrics import Agreement
from flowgraph.motility import get_common_unit


def draw_roc(axes: Axes, classifier: Sequence[Agreement], flows: Mapping[str, Agreement]) -> None:
    """Plot the recall of mitoses against the number of false positives.

    This is figure 4 of Massoudi et al. (see docs/cells.md). The x axis is a count and not a rate,
    because the number of true negatives is undefined.

    Parameters
    ----------
    axes : matplotlib.axes.Axes
    classifier : sequence of Agreement
        The score of the classifier at each threshold, from `fg.metrics.score_responses`.
    flows : mapping of str to Agreement
        The division score of each tracker, by legend label. Each is drawn as one point.
    """
    false_positives = [score.found - score.right for score in classifier]
    recalls = [score.recall for score in classifier]
    axes.plot(false_positives, recalls, ".-", c="grey", label="classifier alone")
    for label, score in flows.items():
        axes.plot(score.found - score.right, score.recall, "o", markersize=9, label=label)
    axes.set_xscale("symlog", linthresh=10)
    axes.set(xlabel="false-positive mitoses", ylabel="mitosis recall", xlim=-0.5, ylim=(0, 1.04))
    axes.legend(loc="lower right", frameon=False)


def draw_speed_histograms(axes: Axes, speeds: Mapping[str, pd.DataFrame]) -> None:
    """Plot a normalised histogram of track speeds for each condition, on common bins.

    This is the left panel of figure 4 of the tip-tracking paper (see docs/tips.md).

    Parameters
    ----------
    axes : matplotlib.axes.Axes
    speeds : mapping of str to DataFrame
        The result of `fg.motility.track_speeds` for each condition, by legend label.
    """
    all_speeds = np.concatenate([table["speed"] for table in speeds.values()])
    bin_edges = np.histogram_bin_edges(all_speeds, "auto")
    for (label, table), line_style in zip(speeds.items(), cycle(["-", "--", ":", "-."])):
        counts, _ = np.histogram(table["speed"], bin_edges)
        fractions = counts / max(len(table), 1)
        axes.stairs(fractions, bin_edges, label=label, linestyle=line_style, linewidth=1.5)
    x_label = _format_axis_label("mean speed", get_common_unit(speeds.values()))
    axes.set(xlabel=x_label, ylabel="fraction of tracks")
    axes.legend(frameon=False)


def draw_median_speeds(axes: Axes, medians: Mapping[str, pd.Series]) -> None:
    """Plot the median track speed of each cell over a series of movies.

    This is the right panel of figure 4 of the tip-tracking paper (see docs/tips.md).

    Parameters
    ----------
    axes : matplotlib.axes.Axes
    medians : mapping of str to Series
        The result of `fg.motility.median_speeds` for each cell, by legend label. Its index is the
        acquisition time of each movie.
    """
    for (label, series), marker in zip(medians.items(), cycle("os^Dv")):
        axes.plot(series.index, series, marker=marker, label=label)
    units = {series.name for series in medians.values()}  # `median_speeds` stores the unit as name
    y_label = _format_axis_label("median speed", units.pop() if len(units) == 1 else None)
    axes.set(xlabel="time of the movie", ylabel=y_label, ylim=0)
    axes.legend(frameon=False)


def _format_axis_label(quantity: str, unit: object) -> str:
    return f"{quantity} ({unit})" if unit else quantity

"""Plot tracking results. Each function draws on a Matplotlib `Axes` or `Figure` of the caller."""

from flowgraph.plots.graphs import draw_graph, draw_potentials
from flowgraph.plots.lineages import draw_lineages
from flowgraph.plots.statistics import draw_median_speeds, draw_roc, draw_speed_histograms
from flowgraph.plots.tips import draw_tips
from flowgraph.plots.tracks import animate, draw_tracks
from flowgraph.plots.uncertain_links import draw_doubts

__all__ = [
    "animate",
    "draw_doubts",
    "draw_graph",
    "draw_lineages",
    "draw_median_speeds",
    "draw_potentials",
    "draw_roc",
    "draw_speed_histograms",
    "draw_tips",
    "draw_tracks",
]

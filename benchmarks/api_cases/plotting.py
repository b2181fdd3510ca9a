"""Cases for `fg.plots`. The time includes rendering the figure with the Agg backend."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import flowgraph as fg
from api_cases.inputs import get_filament_movie, get_tracks
from api_cases.registry import Calls, register_case
from flowgraph import plots


def create_figure_call(draw, *arguments):
    """Return a function that calls `draw(figure, *arguments)` on a new figure, and renders it."""

    def render_figure():
        figure = Figure()
        draw(figure, *arguments)
        FigureCanvasAgg(figure).draw()

    return render_figure


def create_axes_call(draw, *arguments):
    """Return a function that calls `draw(axes, *arguments)` on a new figure, and renders it."""
    return create_figure_call(lambda figure: draw(figure.subplots(), *arguments))


@register_case("draw_tracks", "matplotlib's LineCollection")
def prepare_draw_tracks(size, directory):
    tracks = get_tracks(size)
    points, links = tracks.points, tracks.links

    def draw_baseline(axes):
        segments = points[["x", "y"]].to_numpy()[links[["source", "target"]]]
        axes.add_collection(LineCollection(segments, array=points.lineage_id[links.source] % 10))
        axes.autoscale()

    return Calls(create_axes_call(plots.draw_tracks, tracks), create_axes_call(draw_baseline))


@register_case("animate, ten frames")
def prepare_animate(size, directory):
    tracks = fg.track_points(get_tracks(size).points.query("frame < 10")[["frame", "y", "x"]])
    return Calls(lambda: plots.animate(Figure(), tracks).save(directory / "tracks.gif", "pillow"))


@register_case("draw_lineages")
def prepare_draw_lineages(size, directory):
    return Calls(create_axes_call(plots.draw_lineages, get_tracks(size)))


@register_case("draw_doubts")
def prepare_draw_doubts(size, directory):
    return Calls(create_figure_call(plots.draw_doubts, get_tracks(size)))


@register_case("draw_potentials")
def prepare_draw_potentials(size, directory):
    frame = 3
    return Calls(create_axes_call(plots.draw_potentials, get_tracks(size), frame))


@register_case("draw_graph")
def prepare_draw_graph(size, directory):
    solution = fg.solve(fg.grid_graph(np.ones((round(size) + 2, 4, 4))))
    return Calls(create_axes_call(plots.draw_graph, solution))


@register_case("draw_tips, draw_roc, draw_speed_histograms, draw_median_speeds")
def prepare_tip_and_statistics_plots(size, directory):
    images = get_filament_movie(size).images
    tips = fg.track_tips(images).points
    speeds = {"all": fg.motility.track_speeds(get_tracks(size))}
    score = fg.metrics.Agreement(right=1, found=2, true=3)

    def draw_plots(figure):
        tip_axes, roc_axes, histogram_axes, median_axes = figure.subplots(2, 2).flat
        plots.draw_tips(tip_axes, images[0], tips, 0)
        plots.draw_roc(roc_axes, [score], {"flow": score})
        plots.draw_speed_histograms(histogram_axes, speeds)
        plots.draw_median_speeds(median_axes, {"cell": fg.motility.median_speeds(speeds)})

    return Calls(create_figure_call(draw_plots))

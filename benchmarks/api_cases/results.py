"""Cases for functions of a tracking result: conversions, metrics and speeds."""

from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.stats import mannwhitneyu
from skimage.util import map_array

import flowgraph as fg
from api_cases.inputs import get_cell_movie, get_detections, get_tracks
from api_cases.registry import Calls, register_case
from flowgraph import metrics, motility

MATCH_RADIUS_PIXELS = 3
FRAME_SEPARATION_PIXELS = 1e4  # far above the match radius, so that one k-d tree serves all frames


def select_tracked_points(size):
    return get_tracks(size).points.query("track_id >= 0")


def convert_to_link_set(links):
    return set(map(tuple, np.asarray(links)[:, :2].astype(int).tolist()))


def find_nearest_rows(points, true_points):
    """Return the nearest row of `true_points` in each point's frame. This is not one-to-one."""
    scale = [FRAME_SEPARATION_PIXELS, 1, 1]
    position, true_position = (
        table[["frame", "y", "x"]].to_numpy() * scale for table in (points, true_points)
    )
    _, rows = KDTree(true_position).query(position, distance_upper_bound=MATCH_RADIUS_PIXELS)
    return rows


@register_case("fill_gaps", "pandas, by track")
def prepare_fill_gaps(size, directory):
    by_track = select_tracked_points(size).set_index("frame").groupby("track_id")

    def interpolate_track(track):
        return track.reindex(range(track.index.min(), track.index.max() + 1)).interpolate()

    return Calls(get_tracks(size).fill_gaps, lambda: by_track[["y", "x"]].apply(interpolate_track))


@register_case("relabel", "scikit-image's map_array")
def prepare_relabel(size, directory):
    masks = get_cell_movie(size).masks
    tracks = fg.track_labels(masks)

    def run_baseline():
        output = np.zeros(masks.shape, np.int32)
        for frame, points in tracks.points.groupby("frame"):
            new_labels = points.track_id.to_numpy(np.int32) + 1
            map_array(masks[frame], points.label.to_numpy(), new_labels, output[frame])
        return output

    return Calls(partial(tracks.relabel, masks), run_baseline)


@register_case("label_images, after track_cells")
def prepare_label_images(size, directory):
    return Calls(fg.track_cells(get_cell_movie(size).images).label_images)


@register_case("to_networkx", "networkx, from tables")
def prepare_to_networkx(size, directory):
    tracks = get_tracks(size)

    def run_baseline():
        graph = nx.from_pandas_edgelist(tracks.links, edge_attr=True, create_using=nx.DiGraph)
        graph.add_nodes_from(tracks.points.to_dict("index").items())
        return graph

    return Calls(tracks.to_networkx, run_baseline)


@register_case("to_napari, summary, divisions, merges, mothers_of")
def prepare_derived_tables(size, directory):
    tracks = get_tracks(size)

    def build_tables():
        mothers = metrics.mothers_of(tracks)
        return tracks.to_napari(), tracks.summary(), tracks.divisions, tracks.merges, mothers

    return Calls(build_tables)


@register_case("score_links", "sets")
def prepare_score_links(size, directory):
    links, true_links = get_tracks(size).links, get_detections(size).links
    return Calls(
        partial(metrics.score_links, links, true_links),
        lambda: convert_to_link_set(links) ^ convert_to_link_set(true_links),
    )


@register_case("score_tracks, score_matched_links", "k-d tree, sets")
def prepare_score_tracks(size, directory):
    tracks, truth = get_tracks(size), get_detections(size)

    def run_baseline():
        true_rows = find_nearest_rows(tracks.points, truth.points)
        links = true_rows[tracks.links[["source", "target"]]]
        return convert_to_link_set(links) ^ convert_to_link_set(truth.links)

    return Calls(partial(metrics.score_tracks, tracks, truth, MATCH_RADIUS_PIXELS), run_baseline)


@register_case("score_points, score_events, match_points", "k-d tree")
def prepare_score_points(size, directory):
    points, true_points = select_tracked_points(size), get_detections(size).points
    return Calls(
        partial(metrics.score_points, points, true_points, MATCH_RADIUS_PIXELS),
        partial(find_nearest_rows, points, true_points),
    )


@register_case("score_pairing, score_responses")
def prepare_score_pairing_and_responses(size, directory):
    tracks, truth = get_tracks(size), get_detections(size)
    mothers, true_mothers = metrics.mothers_of(tracks), metrics.mothers_of(truth)

    def compute_scores():
        pairing_errors = metrics.score_pairing(tracks, truth)
        return pairing_errors, metrics.score_responses(mothers, true_mothers, MATCH_RADIUS_PIXELS)

    return Calls(compute_scores)


@register_case("track_speeds", "pandas, without jitter correction")
def prepare_track_speeds(size, directory):
    def run_baseline():
        points = select_tracked_points(size).sort_values("frame")
        steps = points.groupby("track_id")[["frame", "y", "x"]].diff().query("frame == 1")
        return np.hypot(steps.y, steps.x).groupby(points.track_id).agg(["size", "mean"])

    return Calls(partial(motility.track_speeds, get_tracks(size)), run_baseline)


@register_case("compare_speeds, median_speeds", "SciPy")
def prepare_speed_statistics(size, directory):
    before = motility.track_speeds(get_tracks(size))
    after = before[::2]
    speeds = {"before": before, "after": after}

    def run_baseline():
        medians = pd.Series({name: table.speed.median() for name, table in speeds.items()})
        return mannwhitneyu(before.speed, after.speed), medians

    return Calls(
        lambda: (motility.compare_speeds(before, after), motility.median_speeds(speeds)),
        run_baseline,
    )

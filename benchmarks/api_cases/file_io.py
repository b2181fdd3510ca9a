"""Cases for readers and writers. The baselines neither validate nor write atomically."""

from dataclasses import replace
from functools import partial
from xml.etree import ElementTree

import h5py
import numpy as np
import pandas as pd
import tifffile

import flowgraph as fg
from api_cases.inputs import get_cell_movie, get_detections, get_tracks
from api_cases.registry import Calls, register_case


def save_tracks(size, path):
    """Save tracks without their graph to `path`, and return a function that saves them again."""
    save = partial(replace(get_tracks(size), solution=None).save, path, overwrite=True)
    save()
    return save


def write_arrays(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def read_arrays(path):
    with h5py.File(path) as file:
        return {name: dataset[()] for name, dataset in file.items()}


def get_numeric_columns(size):
    """Return the numeric columns of the points and the links, as arrays by name."""
    tables = get_tracks(size).points.drop(columns="reason"), get_tracks(size).links
    return {name: values.to_numpy() for table in tables for name, values in table.items()}


@register_case("read_movie", "tifffile")
def prepare_read_movie(size, directory, compression=None):
    path = directory / "movie.tif"
    tifffile.imwrite(path, get_cell_movie(size).masks, compression=compression)
    return Calls(lambda: np.asarray(fg.read_movie(path)), partial(tifffile.imread, path))


@register_case("read_movie, compressed", "tifffile")
def prepare_read_compressed_movie(size, directory):
    return prepare_read_movie(size, directory, compression="zlib")


@register_case("read_points", "pandas")
def prepare_read_points(size, directory):
    path = directory / "points.csv"
    get_detections(size).points.to_csv(path, index=False)
    return Calls(partial(fg.read_points, path), partial(pd.read_csv, path))


@register_case("save .csv", "pandas")
def prepare_save_csv(size, directory):
    path = directory / "tracks.csv"
    save = save_tracks(size, path)
    table = pd.read_csv(path, dtype={"previous_id": "Int64"})
    return Calls(save, partial(table.to_csv, directory / "baseline.csv", index=False))


@register_case("read_tracks .csv", "pandas")
def prepare_read_csv(size, directory):
    path = directory / "tracks.csv"
    save_tracks(size, path)
    return Calls(partial(fg.read_tracks, path), partial(pd.read_csv, path))


@register_case("save .h5", "h5py")
def prepare_save_hdf5(size, directory):
    return Calls(
        save_tracks(size, directory / "tracks.h5"),
        partial(write_arrays, directory / "baseline.h5", get_numeric_columns(size)),
    )


@register_case("read_tracks .h5", "h5py, pandas")
def prepare_read_hdf5(size, directory):
    path, baseline_path = directory / "tracks.h5", directory / "baseline.h5"
    save_tracks(size, path)
    write_arrays(baseline_path, get_numeric_columns(size))

    def run_baseline():
        arrays = read_arrays(baseline_path)
        points = pd.DataFrame({"y": arrays["y"], "x": arrays["x"]})
        return points, pd.DataFrame({"source": arrays["source"]})

    return Calls(partial(fg.read_tracks, path), run_baseline)


@register_case("save_graph, read_graph", "h5py")
def prepare_graph_round_trip(size, directory):
    graph = get_tracks(size).solution.graph
    path, baseline_path = directory / "graph.h5", directory / "baseline.h5"
    return Calls(
        lambda: (fg.save_graph(graph, path, overwrite=True), fg.read_graph(path)),
        lambda: (write_arrays(baseline_path, vars(graph)), read_arrays(baseline_path)),
    )


@register_case("save .geff", "geff, from networkx")
def prepare_save_geff(size, directory):
    import geff

    tracks = get_tracks(size)
    graph = replace(tracks, points=tracks.points.drop(columns="reason")).to_networkx()
    return Calls(
        save_tracks(size, directory / "tracks.geff"),
        partial(geff.write, graph, directory / "baseline.geff", overwrite=True),
    )


@register_case("read_tracks .geff", "geff, to networkx")
def prepare_read_geff(size, directory):
    import geff

    path = directory / "tracks.geff"
    save_tracks(size, path)
    return Calls(partial(fg.read_tracks, path), partial(geff.read, path))


@register_case("save .xml", "ElementTree")
def prepare_save_xml(size, directory):
    path = directory / "tracks.xml"
    save = save_tracks(size, path)
    return Calls(save, partial(ElementTree.parse(path).write, directory / "baseline.xml"))


@register_case("read_tracks .xml", "pandas")
def prepare_read_xml(size, directory):
    path = directory / "tracks.xml"
    save_tracks(size, path)
    read_elements = partial(pd.read_xml, path, parser="etree")
    return Calls(
        partial(fg.read_tracks, path),
        lambda: (read_elements(xpath=".//Spot"), read_elements(xpath=".//Edge")),
    )

"""Graphs and tracks in flowgraph's own HDF5 format, which docs/formats.md specifies."""

import json
from dataclasses import fields
from functools import cache
from importlib.metadata import version
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from flowgraph._utils.validation import copy_read_only
from flowgraph.graph.flow_graph import FlowGraph
from flowgraph.graph.solution import Solution
from flowgraph.io.hdf5 import create_file, open_file, read_table, write_table
from flowgraph.io.paths import FilePath, write_atomically
from flowgraph.tables.hypotheses import Hypotheses
from flowgraph.tables.metadata import ProviderMetadata
from flowgraph.tables.result import Result, resolve_fragments
from flowgraph.tables.schema import check_point_columns, check_row_indices, get_endpoints
from flowgraph.units import Calibration

# The packages whose versions are saved with the tracks, because they can affect the result.
RECORDED_PACKAGES = "flowgraph-tracking", "highspy", "numba", "numpy", "pyomo"
# Tracks with hypotheses have this format version, because a reader of version 1 would take a union
# for a part. All other tracks have version 1.
HYPOTHESES_VERSION = 2
OCCLUSION_ID_COLUMNS = ["track_id", "lineage_id"]  # not in version 1


def save_graph(graph: FlowGraph, path: FilePath, *, overwrite: bool = False) -> None:
    """Save a graph as HDF5, for `read_graph`. A failure leaves any existing file intact.

    Parameters
    ----------
    graph : FlowGraph
        The graph to save.
    path : str or path-like
        The output file.
    overwrite : bool
        Whether to replace an existing file.

    Raises
    ------
    FileExistsError
        If `path` exists and `overwrite` is false.
    """
    with (
        write_atomically(path, overwrite) as temporary_path,
        create_file(temporary_path, "graph") as file,
    ):
        _write_graph_group(file, graph)


def read_graph(path: FilePath) -> FlowGraph:
    """Read a graph that `save_graph` wrote.

    Parameters
    ----------
    path : str or path-like
        The HDF5 file.

    Returns
    -------
    FlowGraph
        The graph, with the same arrays as when it was saved.

    Raises
    ------
    ValueError
        If the file is corrupt, or does not hold a graph.
    """
    with open_file(path, "graph") as file:
        return _read_graph_group(file)


def write_hdf5(path: Path, result: Result) -> None:
    """Write all tables of `result`, with the graph and solution that later corrections need."""
    hypotheses = result.metadata.hypotheses
    tables = {name: getattr(result, name) for name in ("points", "links", "occlusions", "nodes")}
    if hypotheses is not None:
        tables["occlusion_links"] = result.occlusion_links
    elif result.occlusions is not None:  # read from a version 1 file
        tables["occlusions"] = result.occlusions.drop(columns=OCCLUSION_ID_COLUMNS)
    with create_file(path, "tracks", 1 if hypotheses is None else HYPOTHESES_VERSION) as file:
        file["record"] = json.dumps({"versions": _get_package_versions()} | result.record)
        file["calibration"] = json.dumps(result.calibration._asdict())
        for name, table in tables.items():
            if table is not None:
                write_table(file, name, table)
        if hypotheses is not None:
            _write_hypotheses_group(file.create_group("hypotheses"), hypotheses)
            file["corrections"] = json.dumps(result.metadata.corrections)
        if result.solution is not None:
            _write_graph_group(file.create_group("graph"), result.solution.graph)
            _write_solution_group(file.create_group("solution"), result.solution)


def read_hdf5(path: Path) -> Result:
    """Read and validate tracks that `write_hdf5` wrote."""
    with open_file(path, "tracks", HYPOTHESES_VERSION) as file:
        points, links = read_table(file["points"]), read_table(file["links"])
        check_point_columns(points, "its points table")
        for endpoint in "source", "target":
            check_row_indices(f"links.{endpoint}", links[endpoint].to_numpy(), len(points))
        solution = None
        if "solution" in file:
            solution = _read_solution_group(file["solution"], _read_graph_group(file["graph"]))
        if "fragment_of" in points and "hypotheses" not in file:
            points = resolve_fragments(points, points.index)  # in version 1, it may be the user's
        occlusions, occlusion_links, nodes = (
            read_table(file[name]) if name in file else None
            for name in ("occlusions", "occlusion_links", "nodes")
        )
        if occlusions is not None and occlusion_links is None:
            occlusions = occlusions.join(points[OCCLUSION_ID_COLUMNS], on="target")
            occlusion_links = _infer_occlusion_links(occlusions, links)
        metadata = _read_metadata(file, solution) if "hypotheses" in file else ProviderMetadata()
        calibration_fields = json.loads(file["calibration"][()])
        return Result(
            points,
            links,
            solution,
            occlusions=occlusions,
            metadata=metadata,
            occlusion_links=occlusion_links,
            nodes=nodes,
            calibration=Calibration.from_metadata(
                *map(calibration_fields.get, Calibration._fields)
            ),
            record=json.loads(file["record"][()]),
        )


def _infer_occlusion_links(occlusions: pd.DataFrame, links: pd.DataFrame) -> pd.DataFrame:
    """Link the occlusions of a version 1 file, where each is on a chain from source to target."""
    occlusions = occlusions.sort_values(["source", "target", "frame"])
    (source, target), number = get_endpoints(occlusions), ~occlusions.index.to_numpy()
    is_first = ~occlusions.duplicated(["source", "target"]).to_numpy()
    is_last = np.roll(is_first, -1)
    confidence = links.groupby("target")["confidence"].min().reindex(target).to_numpy()
    return pd.DataFrame({
        "source": np.r_[np.where(is_first, source, np.roll(number, 1)), number[is_last]],
        "target": np.r_[number, target[is_last]],
        "confidence": np.r_[confidence, confidence[is_last]],
    })  # fmt: skip


def _write_hypotheses_group(group: h5py.Group, hypotheses: Hypotheses) -> None:
    for field in fields(Hypotheses):  # the entries of the inputs are nearly constant
        values = getattr(hypotheses, field.name)
        options = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
        group.create_dataset(field.name, data=values, **(options if values.size else {}))


def _read_metadata(file: h5py.File, solution: Solution | None) -> ProviderMetadata:
    """Read the hypotheses and the corrections of a version 2 file."""
    arrays = {field.name: file["hypotheses"][field.name][()] for field in fields(Hypotheses)}
    hypotheses = Hypotheses(**arrays)
    node_count = len(solution.graph.frame if solution else hypotheses.kind)
    for name, values in arrays.items():
        if name != "conflicts" and len(values) != node_count:
            raise ValueError(f"hypotheses/{name} has {len(values)} entries for {node_count} nodes")
    rows = hypotheses.source_rows
    check_row_indices("hypotheses/source_rows", rows[rows != -1], hypotheses.input_count)
    corrections = tuple(
        (is_required, subject, tuple(rows), tuple(nodes))
        for is_required, subject, rows, nodes in json.loads(file["corrections"][()])
    )
    return ProviderMetadata(hypotheses=hypotheses, corrections=corrections)


@cache
def _get_package_versions() -> dict[str, str]:
    return {name: version(name) for name in RECORDED_PACKAGES}


def _write_graph_group(group: h5py.Group, graph: FlowGraph) -> None:
    group.update({field.name: getattr(graph, field.name) for field in fields(FlowGraph)})


def _read_graph_group(group: h5py.Group) -> FlowGraph:
    return FlowGraph(**{field.name: group[field.name][()] for field in fields(FlowGraph)})


def _write_solution_group(group: h5py.Group, solution: Solution) -> None:
    group.update(
        {name: value for name, value in vars(solution).items() if isinstance(value, np.ndarray)}
    )
    group.attrs.update(
        status=solution.status,
        objective=solution.objective,
        bound=solution.bound,
        seconds=json.dumps(solution.seconds),
    )


def _read_solution_group(group: h5py.Group, graph: FlowGraph) -> Solution:
    index_arrays = {name: copy_read_only(array[()], np.int64) for name, array in group.items()}
    return Solution(
        graph,
        status=group.attrs["status"],
        objective=float(group.attrs["objective"]),
        bound=float(group.attrs["bound"]),
        seconds=json.loads(group.attrs["seconds"]),
        **index_arrays,
    )

"""Assemble the nodes of a label movie: its masks, and the unions and parts that may repair them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, eye_array, vstack

from flowgraph.segmentation.hypotheses.alternatives import DistinctMasks
from flowgraph.segmentation.hypotheses.debris import score_debris
from flowgraph.segmentation.hypotheses.history import MaskHistory
from flowgraph.segmentation.hypotheses.partition import partition_masks
from flowgraph.segmentation.hypotheses.parts import SharedMasks, propose_shared_masks
from flowgraph.segmentation.hypotheses.priors import RIVAL_PRIORS
from flowgraph.segmentation.hypotheses.unions import propose_unions
from flowgraph.segmentation.label_movie import LabelMovies
from flowgraph.segmentation.region_properties import Regions
from flowgraph.tables.detections import Detections
from flowgraph.tables.hypotheses import Hypotheses, NodeKind, stack_padded
from flowgraph.tables.schema import get_axes


def add_hypotheses(
    labels: LabelMovies,
    masks: DistinctMasks,
    spacing: np.ndarray,
    links: np.ndarray,
    repair: bool,
    occlusions: bool,
) -> Detections:
    """Return the masks, then the unions, then the parts, given the `links` among the primary masks.

    Without `repair`, only the alternative segmentations compete. Without `occlusions`, there are
    no parts.
    """
    inputs, primary_rows = masks.regions, masks.primary_rows
    input_count = len(inputs.table)
    primary = inputs if len(primary_rows) == input_count else inputs.select_rows(primary_rows)
    history = MaskHistory.from_links(primary, labels.shape, spacing, links)

    has_rival = np.bincount(masks.conflicts.ravel(), minlength=input_count) > 0
    size = np.log(inputs.table["area"].to_numpy() / history.typical_area)
    hypotheses = replace(
        Hypotheses.from_inputs(input_count),
        prior_log_odds=has_rival
        * RIVAL_PRIORS.size_weight
        * history.compute_size_log_likelihood(size),
        conflicts=masks.conflicts,
    )
    if not repair:
        return _build_detections(inputs, spacing, hypotheses, masks.coverage)

    debris_log_odds = hypotheses.debris_log_odds.copy()
    debris_log_odds[primary_rows] = score_debris(history)
    unions = propose_unions(history, is_likely_debris=debris_log_odds[primary_rows] > 0)
    union_rows = np.append(primary_rows, -1)[unions.source_rows]
    hypotheses = replace(hypotheses, debris_log_odds=debris_log_odds)
    hypotheses = hypotheses.append(NodeKind.UNION, union_rows, unions.log_odds)
    blocks = [_Nodes(inputs, eye_array(input_count, format="csr")), _join_masks(inputs, union_rows)]

    if occlusions:
        is_fragment = np.zeros(len(primary_rows) + 1, bool)  # the last entry receives the padding
        is_fragment[unions.source_rows[unions.log_odds > 0, 1:]] = True
        shared = propose_shared_masks(history, is_fragment[:-1])
        rows = primary_rows[shared.rows]
        log_odds = shared.log_odds - RIVAL_PRIORS.part_penalty * has_rival[rows]
        shared = shared._replace(rows=rows, log_odds=log_odds)
        if len(shared.rows):
            blocks.append(_divide_masks(labels, inputs, shared, spacing))
            hypotheses = hypotheses.append(
                NodeKind.PART,
                shared.rows.repeat(shared.cell_count)[:, None],
                (shared.log_odds / shared.cell_count).repeat(shared.cell_count),
            )

    if len(hypotheses.kind) == input_count:
        return _build_detections(inputs, spacing, hypotheses, masks.coverage)
    membership = vstack([block.membership for block in blocks], format="csr")
    regions = inputs._replace(
        table=pd.concat([block.regions.table for block in blocks], ignore_index=True),
        covariance=np.concatenate([block.regions.covariance for block in blocks]),
        contrast=np.concatenate([block.regions.contrast for block in blocks]),
        overlap=(membership @ inputs.overlap @ membership.T).tocsr(),
    )
    hypotheses = replace(hypotheses, conflicts=_build_conflicts(hypotheses))
    return _build_detections(regions, spacing, hypotheses, (membership @ masks.coverage).tocsr())


def _build_detections(
    regions: Regions, spacing: np.ndarray, hypotheses: Hypotheses, coverage: csr_array
) -> Detections:
    detections = regions.build_detections(spacing, hypotheses.input_count)
    return replace(detections, hypotheses=hypotheses, coverage=coverage)


class _Nodes(NamedTuple):
    regions: Regions  # only its table, covariance and contrast are valid
    membership: csr_array  # (nodes, inputs) the fraction of each input's pixels in each node


def _join_masks(inputs: Regions, source_rows: np.ndarray) -> _Nodes:
    """Compute the properties of unions from those of their fragments."""
    table, axes = inputs.table, get_axes(inputs.table)
    is_member = source_rows >= 0
    member_area = table["area"].to_numpy()[source_rows] * is_member
    weight = member_area / member_area.sum(axis=1, keepdims=True)

    def average(values: np.ndarray) -> np.ndarray:
        return np.einsum("uk,uk...->u...", weight, values)

    member_centroid = table[axes].to_numpy()[source_rows]
    centroid = average(member_centroid)
    offset = member_centroid - centroid[:, None]
    covariance = average(inputs.covariance[source_rows] + offset[:, :, None] * offset[..., None])
    columns = dict(zip(axes, centroid.T, strict=True), area=member_area.sum(axis=1))
    if "mean_intensity" in table:
        columns["mean_intensity"] = average(table["mean_intensity"].to_numpy()[source_rows])
    regions = inputs._replace(
        table=table.iloc[source_rows[:, 0]].assign(**columns),
        covariance=covariance,
        contrast=average(inputs.contrast[source_rows]),
    )
    entries = np.ones(is_member.sum()), (np.nonzero(is_member)[0], source_rows[is_member])
    return _Nodes(regions, csr_array(entries, (len(source_rows), len(table))))


def _divide_masks(
    labels: LabelMovies, inputs: Regions, shared: SharedMasks, spacing: np.ndarray
) -> _Nodes:
    """Measure the parts of shared masks. Each has the intensity of its mask."""
    table = inputs.table
    frame, label = (table[column].to_numpy()[shared.rows] for column in ("frame", "label"))
    segmentation_index = inputs.segmentation_index[shared.rows]
    moments = partition_masks(labels, segmentation_index, frame, label, shared.cell_count, spacing)
    rows = shared.rows.repeat(shared.cell_count)
    position = dict(zip(get_axes(table), moments.centroid.T, strict=True))
    regions = inputs._replace(
        table=table.iloc[rows].assign(**position, area=moments.area.astype(np.int64)),
        covariance=moments.covariance,
        contrast=inputs.contrast[rows],
    )
    entries = moments.area / table["area"].to_numpy()[rows], (np.arange(len(rows)), rows)
    return _Nodes(regions, csr_array(entries, (len(rows), len(table))))


def _build_conflicts(hypotheses: Hypotheses) -> np.ndarray:
    """Extend the conflicts between inputs to all nodes.

    The nodes that contain all of one input exclude each other. Each part of that input, and each
    rival in another segmentation, excludes all of them. Rivals also exclude each other's parts.
    """
    source_rows, is_part = hypotheses.source_rows, hypotheses.is_part
    nodes, columns = np.nonzero((source_rows >= 0) & ~is_part[:, None])
    order = np.argsort(source_rows[nodes, columns], kind="stable")
    rows, nodes = source_rows[nodes, columns][order], nodes[order]
    rank = np.arange(len(rows)) - np.searchsorted(rows, rows)
    containing = np.full((hypotheses.input_count, rank.max() + 1), -1)
    containing[rows, rank] = nodes

    parts = np.flatnonzero(is_part)
    first, second = hypotheses.conflicts.T
    rivals = np.r_[hypotheses.conflicts, hypotheses.conflicts[:, ::-1]]
    rival_matrix = csr_array((np.ones(len(rivals)), tuple(rivals.T)), (len(containing),) * 2)
    part_index, part_rival = rival_matrix[source_rows[parts, 0]].tocoo().coords
    is_covered = np.zeros(hypotheses.input_count, bool)
    is_covered[np.r_[source_rows[parts, 0], first, second]] = True
    sets = stack_padded(
        containing[~is_covered & ((containing >= 0).sum(axis=1) > 1)],
        np.c_[parts, containing[source_rows[parts, 0]]],
        np.c_[parts[part_index], containing[part_rival]],
        np.c_[containing[first], containing[second]],
    )
    sets = -np.sort(-sets, axis=1)  # moves the padding to the end
    return sets[:, : (sets >= 0).sum(axis=1).max()]

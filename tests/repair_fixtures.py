"""A small movie with each kind of segmentation error, and a provider with explicit hypotheses."""

from dataclasses import replace

import numpy as np
import pandas as pd

import flowgraph as fg
from flowgraph.tables.hypotheses import Hypotheses, NodeKind

FRAME_COUNT = 6
CUT, CUT_FRAGMENT = 1, 2  # cut in frames 2 and 3
TRIPLE = 3  # cells 3, 4 and 5 share this label in frames 2 and 3
PAIR = 6  # cells 6 and 7 share this label in frames 0, 1 and 5
INSEPARABLE = 8  # cells 8 and 9 always share this label
UNPROPOSED, UNPROPOSED_FRAGMENT = 10, 11  # cut in frames 2 and 3, without a union hypothesis
DEBRIS = 12  # in frame 3


def build_movies():
    """Return the true labels, and the labels with errors."""
    truth = np.zeros((FRAME_COUNT, 60, 60), np.int32)
    truth[:, 2:10, 2:14], truth[:, 2:10, 40:52] = CUT, UNPROPOSED
    for y, first_label, cell_count in (20, TRIPLE, 3), (34, PAIR, 2), (48, INSEPARABLE, 2):
        truth[:, y : y + 8, 2 : 2 + 8 * cell_count] = first_label + np.arange(cell_count).repeat(8)
    labels = truth.copy()
    labels[2:4, 2:10, 10:14], labels[2:4, 2:10, 48:52] = CUT_FRAGMENT, UNPROPOSED_FRAGMENT
    labels[2:4, 20:28, 2:26] = TRIPLE
    labels[[0, 1, 5], 34:42, 2:18] = PAIR
    labels[:, 48:56, 2:18] = INSEPARABLE
    labels[3, 30, 50] = DEBRIS
    return truth, labels


TRUTH, LABELS = build_movies()


def measure_pixels(frame, label, is_inside):
    y, x = np.nonzero(is_inside)
    centroid = {"y": y.mean(), "x": x.mean()}
    return {"frame": frame, **centroid, "label": label, "area": len(y), "mean_intensity": x.mean()}


class RepairProvider:
    """Selects the true objects of `LABELS`, except that it has no union for `UNPROPOSED`."""

    def __init__(self):
        masks = [(t, label) for t in range(FRAME_COUNT) for label in np.unique(LABELS[t])[1:]]
        records = [measure_pixels(t, label, LABELS[t] == label) for t, label in masks]
        hypotheses, conflicts = Hypotheses.from_inputs(len(masks)), []
        for row, (t, label) in enumerate(masks):  # interleaves unions and parts
            cells = np.unique(TRUTH[t][LABELS[t] == label])
            if label == CUT_FRAGMENT:
                conflicts += [[row - 1, len(records)], [row, len(records)]]
                records.append(measure_pixels(t, CUT, TRUTH[t] == CUT))
                hypotheses = hypotheses.append(NodeKind.UNION, np.array([[row - 1, row]]), 2.0)
            for cell in cells if len(cells) > 1 else ():
                conflicts.append([row, len(records)])
                records.append(measure_pixels(t, label, TRUTH[t] == cell))
                hypotheses = hypotheses.append(NodeKind.PART, np.array([[row]]), 3.0)
        self.table = pd.DataFrame(records)
        debris_log_odds = np.where(self.table.label == DEBRIS, 2.0, -np.inf)
        self.hypotheses = replace(
            hypotheses, conflicts=np.array(conflicts), debris_log_odds=debris_log_odds
        )

    def graph(self):
        frame, position = self.table.frame.to_numpy(), self.table[["y", "x"]].to_numpy()
        distance = np.linalg.norm(position[:, None] - position, axis=2)
        is_move = (frame - frame[:, None] == 1) & (distance < 10)
        return fg.FlowGraph(
            frame=frame,
            potential=self.table.area / 4 - 4 + self.hypotheses.prior_log_odds,
            moves=np.argwhere(is_move),
            move_potential=4 - distance[is_move] / 2,
            enter=-1,
            exit=-1,
            conflicts=self.hypotheses.conflicts,
        )

    def points(self, solution):
        return self.table


def find_row(tracks, frame, label):
    """Return the row of `tracks.points` that has the mask `label` in `frame`."""
    return tracks.points.query("frame == @frame and label == @label").index.item()


def require_unproposed_unions(tracks):
    """Correct the only error that `RepairProvider` leaves."""
    labels = UNPROPOSED, UNPROPOSED_FRAGMENT
    return tracks.correct([fg.Fragments(find_row(tracks, t, k) for k in labels) for t in (2, 3)])


def save_and_read(tracks, path, *arguments, **options):
    tracks.save(path, *arguments, overwrite=True, **options)
    return fg.read_tracks(path)

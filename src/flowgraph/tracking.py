"""The public trackers. Each but the LAP baseline combines a provider with the solver."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import pandas as pd
from numpy.typing import ArrayLike

import flowgraph as fg
from flowgraph._record import record_settings
from flowgraph._refit import solve_with_refits
from flowgraph._utils.cluster import use_client
from flowgraph._utils.validation import validate_count
from flowgraph.association.generative.model import MotionModel
from flowgraph.association.lap import compute_lap_links
from flowgraph.providers.labels import LabelsProvider
from flowgraph.providers.points import PointsProvider
from flowgraph.providers.protocol import Provider
from flowgraph.solver.solve import Solver
from flowgraph.tables.detections import validate_detections
from flowgraph.tables.from_solution import remove_short_lineages
from flowgraph.tables.metadata import ProviderMetadata
from flowgraph.tables.schema import build_links_table
from flowgraph.tracks import Tracks

# The settings of the LAP baseline in `track_tips`. Distances are in filament widths.
TIP_LAP_MAX_STEP_WIDTHS = 1.25
TIP_LAP_GAP_DISTANCE_WIDTHS = 2.0
TIP_LAP_MIN_POINTS = 8  # a shorter track is treated as false detections


def track(
    provider: Provider,
    *,
    solver: Solver = "auto",
    time_limit: float | None = None,
    client: Any = None,
) -> Tracks:
    """Solve a provider's graph, and refit the provider until it converges, at most 20 times.

    Parameters
    ----------
    provider
        An object with the methods `graph()` and `points(solution)`, and optionally
        `refit(solution)`; see `Provider`.
    solver : {"auto", "highs"}
        "auto" decomposes the problem, and "highs" passes the full model to HiGHS. Both are exact.
    time_limit
        In seconds, for each solve; see `solve` for the default.
    client : dask.distributed.Client, optional
        Its workers read and measure the frames, and solve long graphs in time windows.

    Returns
    -------
    Tracks
        The tracks of the last solution, with the last refitted provider.

    Examples
    --------
    >>> import flowgraph as fg
    >>> table = fg.simulate.dividing_cells(cells=5, frames=5).points
    >>> fg.track(fg.PointsProvider(table)).solution.status
    'optimal'
    """
    return Tracks.from_solution(*solve_with_refits(provider, solver, time_limit, client))


@record_settings
def track_points(
    table: pd.DataFrame,
    *,
    divisions: bool = True,
    merges: bool = False,
    max_step: float | None = None,
    max_gap: int = 2,
    spacing: Sequence[float] | None = None,
    motion: MotionModel | None = None,
    known_links: ArrayLike | None = None,
    solver: Solver = "auto",
    time_limit: float | None = None,
    client: Any = None,
) -> Tracks:
    """Link detections into tracks and lineages, with a motion model that is fitted to them.

    Parameters
    ----------
    table
        One row per detection, with columns frame, (z), y, x and any others.
    divisions
        Whether an object may divide into two.
    merges
        Whether two objects may merge into one, as organelles do.
    max_step
        The maximum displacement per frame, in the units of `spacing`. By default, unlimited.
    max_gap
        The maximum number of consecutive frames in which an object may be undetected.
    spacing
        The size of one coordinate unit along (z), y and x. By default, the sizes are equal.
    motion
        The `motion` of another result, which is used instead of fitting a model to this movie.
    known_links : (E, 2) array-like or DataFrame, optional
        Verified links, as (source, target) row indices like those of `Tracks.links`. They
        initialise the fit, and are required in the result as by `Tracks.correct`.
    solver, time_limit, client
        See `track`.

    Returns
    -------
    Tracks
        `points` has the rows of `table` in the same order, with `track_id` -1 for unused ones.

    Examples
    --------
    >>> import pandas as pd
    >>> import flowgraph as fg
    >>> table = pd.DataFrame({"frame": [0, 0, 1, 1, 2, 2], "y": [0, 50, 1, 51, 2, 52], "x": 0})
    >>> fg.track_points(table).points["track_id"].tolist()
    [0, 1, 0, 1, 0, 1]
    """
    provider = PointsProvider(
        table,
        divisions=divisions,
        merges=merges,
        max_step=max_step,
        max_gap=max_gap,
        spacing=spacing,
        motion=motion,
        known_links=known_links,
    )
    return track(provider, solver=solver, time_limit=time_limit, client=client)


@record_settings
def track_labels(
    labels: Any,
    images: Any = None,
    *,
    repair: bool = True,
    occlusions: bool = True,
    divisions: bool = True,
    merges: bool = False,
    max_step: float | None = None,
    max_gap: int = 2,
    spacing: Sequence[float] | None = None,
    motion: MotionModel | None = None,
    known_links: ArrayLike | None = None,
    solver: Solver = "auto",
    time_limit: float | None = None,
    client: Any = None,
) -> Tracks:
    """Link segmented objects into tracks by position, size, shape, overlap and brightness.

    Parameters
    ----------
    labels : (T, [Z,] Y, X) array-like, or dict of them
        Any object that returns frame t as `labels[t]`. 0 is background, and labels need not agree
        between frames. In a binary mask, each connected component is an object. A dict holds
        alternative segmentations by name, and the solver selects among their masks.
    images : (T, [Z,] Y, X) array-like, optional
        The raw movie, for the brightness of each object.
    repair
        Whether to correct segmentation errors: join the fragments of one object, divide a mask
        among the cells that share it, and discard debris.
    occlusions
        Whether those repairs include dividing shared masks.
    spacing
        The size of a pixel along (z), y and x. By default, the aspect ratio in the movie's file
        applies, and lengths are in pixels along x.
    divisions, merges, max_step, max_gap, motion, known_links
        See `track_points`. `known_links` refers to rows of the result's `points`.
    solver, time_limit, client
        See `track`.

    Returns
    -------
    Tracks
        `points` has a row per mask, sorted by frame, segmentation and label, with its centroid
        and `area` in pixels, its `label` and, with `images`, its `mean_intensity`. With a dict of
        labels, the column `segmentation` holds the key; an object on which several agree has one
        row. One row of a union has its links and properties, and the others name that row in
        `fragment_of`. `repairs` lists all repairs, and `label_images()` gives the corrected masks.

    Examples
    --------
    >>> import numpy as np
    >>> import flowgraph as fg
    >>> labels = np.zeros((3, 20, 20), int)
    >>> for t in range(3):
    ...     labels[t, 5:10, 5 + t : 10 + t] = 7 + t
    >>> fg.track_labels(labels).points[["frame", "x", "label", "area", "track_id"]]
       frame    x  label  area  track_id
    0      0  7.0      7    25         0
    1      1  8.0      8    25         0
    2      2  9.0      9    25         0
    """
    with use_client(client):
        provider = LabelsProvider(
            labels,
            images,
            repair=repair,
            occlusions=occlusions,
            divisions=divisions,
            merges=merges,
            max_step=max_step,
            max_gap=max_gap,
            spacing=spacing,
            motion=motion,
            known_links=known_links,
        )
    tracks = track(
        provider.relax_known_links(), solver=solver, time_limit=time_limit, client=client
    )
    if not len(provider.required_links):
        return tracks
    # A row may represent a union, and a link may cross shared masks. A correction resolves both.
    return tracks.correct(provider.required_links, solver=solver, time_limit=time_limit)


@record_settings
def track_cells(
    images: Any,
    cell_diameter: float | None = None,
    masks: Any = None,
    *,
    method: Literal["default", "published"] = "default",
    foreground: fg.cells.PixelClassifier | None = None,
    mitosis: fg.cells.MitosisClassifier | None = None,
    divisions: bool = True,
    solver: Solver = "auto",
    time_limit: float | None = None,
    client: Any = None,
) -> Tracks:
    """Track cells and their divisions in a raw phase-contrast or fluorescence movie.

    Parameters
    ----------
    images : (T, Y, X) array-like
        Any object that returns frame t as `images[t]`, such as an HDF5 dataset. Only a few frames
        are in memory at once.
    cell_diameter
        In pixels: the diameter of a disc with the area of a typical cell, or of a nucleus if only
        nuclei are visible. By default it is estimated; see `tracks.provider.cell_diameter`.
    masks : (T, Y, X) array-like, optional
        Replaces the detected foreground: binary masks, labels, or probabilities from 0 to 1.
    method : {"default", "published"}
        "published" builds the graph of Massoudi, Semenovich and Sowmya, for comparison.
    foreground, mitosis
        Classifiers from `fg.cells`, trained on your annotations, that replace the default ones.
    divisions
        Whether cells may divide.
    solver, time_limit, client
        See `track`.

    Returns
    -------
    Tracks
        `points` has a row for each cell in each frame of its track, in pixels. The column `filled`
        marks interpolated rows. `Tracks.label_images` renders the cells.

    Examples
    --------
    >>> import flowgraph as fg
    >>> movie = fg.simulate.cell_movie(frames=6, shape=(96, 96), cells=4)
    >>> tracks = fg.track_cells(movie.images, cell_diameter=20)
    >>> tracks.label_images().shape
    (6, 96, 96)
    """
    from flowgraph.providers.cells import CellProvider  # slow, and needless for the other trackers

    provider = CellProvider(
        images,
        cell_diameter,
        masks,
        method=method,
        foreground=foreground,
        mitosis=mitosis,
        divisions=divisions,
    )
    return track(provider, solver=solver, time_limit=time_limit, client=client).fill_gaps()


@record_settings
def track_tips(
    images: Any,
    filament_width: float | None = None,
    *,
    detector: fg.tips.detection.Detector | None = None,
    potentials: Literal["unit", "log-odds"] = "unit",
    linker: Literal["flow", "lap"] = "flow",
    max_gap: int = 15,
    solver: Solver = "auto",
    time_limit: float | None = None,
    client: Any = None,
) -> Tracks:
    """Track the tips of mitochondria, or other filaments, in a fluorescence movie.

    Parameters
    ----------
    images : (T, Y, X) array-like
        Any object that returns frame t as `images[t]`. Filaments are brighter than the background.
    filament_width
        A filament's full width at half maximum, in pixels. By default it is estimated; see
        `tracks.provider.filament_width`.
    detector
        Replaces the default detector: a `fg.tips.TipForest` trained on your annotations, or
        `fg.tips.Skeleton()`.
    potentials : {"unit", "log-odds"}
        Whether all detections have the same potential, or one that increases with their log-odds.
    linker : {"flow", "lap"}
        "lap" links with the LAP baseline, at fixed settings. For other settings, pass
        `fg.tips.detect_tips(images)` to `track_lap`.
    max_gap
        The maximum number of consecutive frames in which a tip may be undetected, as when it
        crosses a filament.
    solver, time_limit, client
        See `track`.

    Returns
    -------
    Tracks
        `points` has a row per detection, in pixels, with its `log_odds`, and with `track_id` -1
        if it is unused. Gaps are interpolated, and the column `filled` marks the added rows.

    Examples
    --------
    >>> import flowgraph as fg
    >>> tracks = fg.track_tips(fg.simulate.filament_movie(frames=5).images)
    >>> tracks.points["frame"].nunique()
    5
    """
    from flowgraph.providers.tips import TipProvider

    if linker not in ("flow", "lap"):
        raise ValueError(f"linker must be 'flow' or 'lap', not {linker!r}")
    if linker == "lap" and potentials != "unit":
        raise ValueError(f"the LAP baseline has no potentials: omit potentials={potentials!r}")
    with use_client(client):
        provider = TipProvider(
            images, filament_width, detector=detector, potentials=potentials, max_gap=max_gap
        )
    if linker == "flow":
        return track(provider, solver=solver, time_limit=time_limit, client=client).fill_gaps()
    tracks = track_lap(
        provider.detections,
        max_step=TIP_LAP_MAX_STEP_WIDTHS * provider.filament_width,
        max_gap=max_gap,
        gap_distance=TIP_LAP_GAP_DISTANCE_WIDTHS * provider.filament_width,
        min_points=TIP_LAP_MIN_POINTS,
    )
    metadata = ProviderMetadata(filament_width=provider.filament_width)
    tracks = replace(tracks, provider=provider, calibration=provider.calibration, metadata=metadata)
    return tracks.fill_gaps()


@record_settings
def track_lap(
    table: pd.DataFrame,
    max_step: float,
    *,
    max_gap: int = 1,
    gap_distance: float | None = None,
    split_distance: float | None = None,
    merge_distance: float | None = None,
    min_points: int = 1,
    spacing: Sequence[float] | None = None,
) -> Tracks:
    """Link detections with the linear assignment (LAP) baseline of Jaqaman et al. (2008).

    One assignment links consecutive frames into segments. A second one joins the segments by gap
    closing, splitting and merging. All distances are in the units of `spacing`.

    Parameters
    ----------
    table
        One row per detection, with columns frame, (z), y, x and any others.
    max_step
        Links between consecutive frames are shorter than this.
    max_gap
        The maximum number of consecutive frames that a link may skip.
    gap_distance
        Links from the end of one segment to the start of another are shorter than this. The
        default is `max_step`, and 0 disables gap closing.
    split_distance, merge_distance
        The same limit for a segment that splits from, or merges into, another. By default, splits
        and merges are disabled.
    min_points
        Lineages with fewer detections are marked as unused.
    spacing
        The size of one coordinate unit along (z), y and x. By default, the sizes are equal.

    Returns
    -------
    Tracks
        `points` has the rows of `table` in the same order. There is no `solution` and no link
        confidence, so the result cannot be corrected.

    Examples
    --------
    >>> import pandas as pd
    >>> import flowgraph as fg
    >>> table = pd.DataFrame({"frame": [0, 0, 1, 1], "y": [0, 50, 51, 1], "x": 0})
    >>> fg.track_lap(table, max_step=5).links
       source  target
    0       0       3
    1       1       2
    """
    detections = validate_detections(table, spacing)
    pairs = compute_lap_links(
        detections,
        max_step,
        max_gap,
        max_step if gap_distance is None else gap_distance,
        0 if split_distance is None else split_distance,
        0 if merge_distance is None else merge_distance,
    )
    min_points = validate_count("min_points", min_points)
    return Tracks(*remove_short_lineages(detections.table, build_links_table(pairs), min_points))

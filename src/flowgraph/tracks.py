"""`Tracks`: the result of every tracker."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from flowgraph._refit import solve_with_refits
from flowgraph._utils.formatting import format_html
from flowgraph.association.generative.model import MotionModel
from flowgraph.corrections.constraints import validate_corrections
from flowgraph.graph.solution import Solution
from flowgraph.inference.confidence import compute_link_confidence
from flowgraph.io.paths import FilePath
from flowgraph.providers.corrected import CorrectedProvider
from flowgraph.providers.protocol import Provider, get_links, resolve_metadata
from flowgraph.providers.stored import StoredProvider
from flowgraph.segmentation.label_movie import LabelMovies
from flowgraph.segmentation.relabeling import relabel_movie
from flowgraph.solver.solve import Solver
from flowgraph.tables.from_solution import build_tables_from_solution, infer_movie_frame_step
from flowgraph.tables.lineage import find_divisions, find_merges, interpolate_gaps
from flowgraph.tables.occlusions import fill_occlusions
from flowgraph.tables.repairs import build_mask_table, check_occlusions_are_stored, find_repairs
from flowgraph.tables.result import Result
from flowgraph.tables.schema import build_links_table
from flowgraph.tables.summary import count_ids, summarize_result

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True, eq=False, repr=False)
class Tracks(Result):
    """Points, the links between them, and how they were obtained.

    `Tracks(points, links)` builds one from plain tables, such as a ground truth.

    Attributes
    ----------
    points : DataFrame
        Indexed from 0. It has frame, (z), y, x, the input's other columns, and these:
        `track_id`, a tracklet, which continues across gaps and ends at a division or merge;
        `lineage_id`, shared by all connected tracklets; and `reason`, which says why a point
        with both ids -1 is in no track. Tracked masks also have `fragment_of`: for a fragment, the
        row that has the links and measurements of its union, and -1 elsewhere.
    links : DataFrame
        `source` and `target` are rows of `points`, forward in time. `confidence` is the
        probability that the link is correct; the LAP baseline has none.
    solution : Solution or None
        The solver's result, with its graph. None for the LAP baseline.
    provider : Provider or None
        What built the graph. None for `track_lap`, and for tracks from a file.
    occlusions : DataFrame or None
        A row per cell in each shared `mask`, a row of `points`, with the cell's frame, position,
        `track_id` and `lineage_id`. `source` and `target` are those of the gap link by which it
        crosses that mask; an end is -1 if the track starts or ends in shared masks. None without
        part hypotheses.
    calibration : Calibration
        The size of a pixel and of a frame, from the movie's file or from `spacing`. `points`
        stays in the input's units.
    record : dict
        The tracker, its settings, its estimates and any corrections, as JSON-serializable values.
    nodes : DataFrame or None
        The measurements of the nodes that `points` omits, which `correct` needs after saving.
    metadata : ProviderMetadata
        The provider's optional members.
    occlusion_links : DataFrame or None
        The links to and from the rows of `occlusions`, in which row i has the number -1 - i.
        `fill_gaps` adds them to `links`.
    """

    provider: Provider | None = None

    @classmethod
    def from_solution(cls, provider: Provider, solution: Solution) -> Tracks:
        """Build the tracks of a solution.

        Parameters
        ----------
        provider
            The provider whose graph was solved.
        solution
            A solution of that graph, or of a Pyomo model built from it.

        Returns
        -------
        Tracks

        Raises
        ------
        ValueError
            If the solution's status is "infeasible".
        """
        if solution.status == "infeasible":
            corrections = provider.corrections if isinstance(provider, CorrectedProvider) else []
            causes = "".join(f"; {correction}" for correction in corrections)
            raise ValueError(f"the model is infeasible, so there are no tracks{causes}")
        metadata = resolve_metadata(provider, solution.graph)
        if isinstance(provider, CorrectedProvider) and metadata.hypotheses is not None:
            metadata = replace(metadata, corrections=tuple(provider.corrections))
        pairs = get_links(provider, solution)
        confidence = compute_link_confidence(solution, pairs, metadata.hypotheses)
        links = build_links_table(pairs, confidence=confidence)
        points = provider.points(solution)
        tables = build_tables_from_solution(points, links, solution, metadata.hypotheses)
        record: dict[str, Any] = {"estimated": metadata.summarize_estimates()}
        if metadata.frame_step:
            record["frame_step"] = metadata.frame_step
        return cls(
            tables.points,
            tables.links,
            solution=solution,
            provider=provider,
            occlusions=tables.occlusions,
            occlusion_links=tables.occlusion_links,
            calibration=metadata.calibration,
            record=record,
            nodes=metadata.candidates if tables.nodes is None else tables.nodes,
            metadata=metadata,
        )

    @property
    def divisions(self) -> pd.DataFrame:
        """A row per division, with the mother's last frame and position.

        `mother`, `daughter_1` and `daughter_2` are rows of `points`; `mother_track` and so on
        are their track ids. `confidence` is the lower of the two links' confidences.
        """
        return find_divisions(self.points, self.links)

    @property
    def merges(self) -> pd.DataFrame:
        """A row per merge, like `divisions`, with `child`, `parent_1` and `parent_2`."""
        return find_merges(self.points, self.links)

    @property
    def repairs(self) -> pd.DataFrame:
        """A row per repair of the segmentation, with its frame and position.

        `kind` is "union", "shared" or "debris". `row` is the row of `points`: for a union, its
        representative. `member_count` is the number of masks in a union, the number of cells in a
        shared mask (-1 if the file did not store `occlusions`), or 1 for debris.
        """
        return find_repairs(self)

    @property
    def motion(self) -> MotionModel | None:
        """The fitted motion model. Print it, or pass it as `motion` to track another movie."""
        return self.metadata.motion

    def correct(
        self,
        require: Any = (),
        forbid: Any = (),
        *,
        solver: Solver = "auto",
        time_limit: float | None = None,
    ) -> Tracks:
        """Solve again with these corrections and all earlier ones, without measuring or fitting.

        Parameters
        ----------
        require, forbid : list or DataFrame
            Rows of `points`: a number is a detection, a pair is a link, and a triple is a mother
            and her daughters. A row stands for the object that it shows, which may be a union.
            `Fragments` and `SharedMask` state repairs of the segmentation. Some rows of `links`,
            `divisions` or `repairs` are accepted too.
        solver, time_limit
            As for `solve`.

        Returns
        -------
        Tracks
            A new result; this one is unchanged.

        Examples
        --------
        >>> import flowgraph as fg
        >>> tracks = fg.track_points(fg.simulate.dividing_cells(cells=5, frames=5).points)
        >>> tracks.correct(forbid=[0]).points.loc[0, "reason"]
        'forbidden'
        """
        if self.solution is None:
            raise ValueError(
                "these tracks have no graph to solve again; of files, only .h5 keeps it"
            )
        corrections = validate_corrections("require", require, self.points)
        corrections += validate_corrections("forbid", forbid, self.points)
        original = self.provider or StoredProvider.from_result(self, self.solution)
        provider = CorrectedProvider.from_result(original, self, self.solution, corrections)
        tracks = Tracks.from_solution(*solve_with_refits(provider, solver, time_limit))
        history = [*self.record.get("corrections", ()), *map(str, corrections)]
        record = self.record | {"corrections": history}
        tracks = replace(tracks, calibration=self.calibration, record=record)
        return tracks.fill_gaps() if "filled" in self.points else tracks

    def fill_gaps(self) -> Tracks:
        """Interpolate a point linearly in each frame that a link skips.

        Returns
        -------
        Tracks
            A copy with the same ids. The new rows come last, and the column `filled` marks them.
            Each row of `occlusions` becomes a point too, at its own position.
        """
        step = self.record.get("frame_step") or infer_movie_frame_step(self.points, self.solution)
        points, links = self.points, self.links
        occlusions, occlusion_links = self.occlusions, self.occlusion_links
        if occlusions is not None and occlusion_links is not None and "filled" not in points:
            points, links = fill_occlusions(points, links, occlusions, occlusion_links)
        points, links = interpolate_gaps(points, links, step)
        return replace(self, points=points, links=links)

    def label_images(self, out: Any = None) -> Any:
        """Render the tracked objects as label images. This reads the movie again.

        Parameters
        ----------
        out : array-like, optional
            An array of the movie's shape, such as an HDF5 dataset, to fill one frame at a time.

        Returns
        -------
        (T, [Z,] Y, X) int32 array, or `out`
            `track_id` + 1 on the pixels of each object, and 0 elsewhere. Masks are repaired as by
            `relabel`.
        """
        if self.metadata.render_labels is None:
            raise ValueError(
                "label_images needs the tracked movie, which tracks from a table or a file lack. "
                "Use relabel(masks), or track the images again"
            )
        masks = build_mask_table(self.points, self.occlusions, self.calibration)
        return self.metadata.render_labels(masks, out)

    def relabel(self, labels: Any, out: Any = None) -> Any:
        """Relabel and repair the masks that were tracked. `points` needs the column `label`.

        Fragments are joined, and debris is removed. Each pixel of a shared mask goes to the cell
        in `occlusions` that is nearest in physical units.

        Parameters
        ----------
        labels : (T, [Z,] Y, X) array-like, or dict of them
            The masks; `labels[t]` is frame t of `points`.
        out : array-like, optional
            As for `label_images`.

        Returns
        -------
        (T, [Z,] Y, X) int32 array, or `out`
            `track_id` + 1 on the pixels of each object, and 0 on unused objects.
        """
        check_occlusions_are_stored(self)
        masks = build_mask_table(self.points, self.occlusions, self.calibration)
        return relabel_movie(LabelMovies(labels), masks, out)

    def save(
        self,
        path: FilePath,
        format: str | None = None,
        *,
        overwrite: bool = False,
        labels: Any = None,
    ) -> None:
        """Write the tracks atomically, in a format that `read_tracks` reads.

        Parameters
        ----------
        path
            Its suffix selects the format: ".h5", which keeps everything, ".csv", ".geff", or
            ".xml" for TrackMate.
        format : {"hdf5", "csv", "geff", "trackmate", "isbi", "challenge"}, optional
            Overrides the suffix. "challenge" writes a directory of masks.
        overwrite
            Whether to replace an existing file.
        labels : array-like, optional
            The masks for "challenge", unless the tracks come from `track_labels` or `track_cells`.
        """
        from flowgraph.io.tracks.dispatch import save_result

        save_result(self, path, format, overwrite, labels)

    def to_napari(self, *, calibrated: bool = False) -> dict[str, Any]:
        """Convert the tracks to a napari layer.

        Parameters
        ----------
        calibrated
            Whether to give the layer the physical scale. By default it is in pixels.

        Returns
        -------
        dict
            The keyword arguments of `viewer.add_tracks`.
        """
        from flowgraph.io.tracks.napari import build_layer_arguments

        return build_layer_arguments(self, calibrated)

    def to_networkx(self) -> "nx.DiGraph":
        """Convert the tracks to a graph.

        Returns
        -------
        networkx.DiGraph
            A node per row of `points` and an edge per link, with their columns as attributes.
        """
        from flowgraph.tables.export import convert_tracks_to_networkx

        return convert_tracks_to_networkx(self.points, self.links)

    def summary(self) -> dict[str, str]:
        """Summarise the result.

        Returns
        -------
        dict of str
            The counts of objects, tracks, divisions and repairs, the estimates, and the solver's
            status.
        """
        return summarize_result(self)

    def _repr_html_(self) -> str:
        return format_html("Tracks", self.summary())

    def __repr__(self) -> str:
        track_id = self.points["track_id"]
        status = f"; {self.solution.status}" if self.solution else ""
        return (
            f"<Tracks: {len(track_id):,} points ({(track_id < 0).sum():,} unused), "
            f"{count_ids(self, 'track_id'):,} tracks, "
            f"{len(self.divisions):,} divisions{status}>"
        )


def read_tracks(path: FilePath) -> Tracks:
    """Read tracks from a file or directory.

    Parameters
    ----------
    path
        Any format that `Tracks.save` writes, or a CSV table with an id for each track.

    Returns
    -------
    Tracks
        Without a provider. Tracks from ".h5" retain their graph, and can be corrected.
    """
    from flowgraph.io.tracks.dispatch import read_result

    return Tracks(**vars(read_result(path)))

"""The `flowgraph` command: option parsing and error reporting around the public API."""

import re
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

import flowgraph as fg
from flowgraph._utils.formatting import format_text
from flowgraph._utils.messages import Argument, Tracker, get_message
from flowgraph.io.errors import import_optional
from flowgraph.io.paths import find_unused_path, write_atomically

type Command = Callable[..., None]
type Decorator = Callable[[Command], Command]

TABLE_SUFFIXES = ".csv", ".tsv", ".txt", ".gz"
OUTPUT_FORMATS = "hdf5", "csv", "geff", "trackmate", "isbi", "challenge"
# The options and commands that are not named after their counterparts in the API.
OPTION_BY_ARGUMENT = {"columns": "column", "cell_diameter": "diameter", "filament_width": "width"}
COMMAND_BY_TRACKER = {"points": "link", "labels": "link"}


def format_reference(reference: Argument | Tracker) -> str:
    """Return the command-line syntax for an argument or tracker that an error recommends."""
    if isinstance(reference, Tracker):
        return f"flowgraph {COMMAND_BY_TRACKER.get(reference.name, reference.name)}"
    option = OPTION_BY_ARGUMENT.get(reference.name, reference.name).replace("_", "-")
    value = reference.value
    if value is ... or value is True:
        return f"--{option}"
    if value is False:
        return f"--no-{option}"
    if isinstance(value, dict):
        return " ".join(
            f"--{option} {key}={'NAME' if item is ... else item}" for key, item in value.items()
        )
    return f"--{option} {value}"


class OneLineErrorGroup(click.Group):
    """A command group that reports each expected error as one line, without a traceback."""

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except click.UsageError as error:
            error.ctx = None  # otherwise click also prints the usage
            raise
        except (ValueError, OSError, ImportError, MemoryError) as error:
            text = get_message(error).render(format_reference)
            raise click.ClickException(" ".join(text.split()) or type(error).__name__) from None


def combine_options(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds several click options, in the order listed."""

    def add_options(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return add_options


add_tracking_options = combine_options(
    click.option(
        "--output", "-o", required=True, help="Output file: .h5, .csv, .geff or TrackMate .xml."
    ),
    click.option(
        "--format", type=click.Choice(OUTPUT_FORMATS), help="Output format. Default: by suffix."
    ),
    click.option("--overwrite", is_flag=True, help="Replace the output if it exists."),
    click.option("--time-limit", type=float, help="Time limit of the solver, in seconds."),
    click.option("--scheduler", help="Address of a Dask scheduler to run on."),
    click.option(
        "--frames", metavar="START:STOP", help="Frames to track; they are renumbered from 0."
    ),
    click.option("--channel", type=int, help="Channel of the raw movie, counted from 0."),
    click.option("--axes", help="Axis order of the first input, such as TZYX. Default: metadata."),
    click.option("--dataset", help="Array to read from the first input, if it is HDF5 or Zarr."),
)
add_divisions_option = click.option(
    "--divisions/--no-divisions", default=True, help="Whether objects may divide."
)


@click.group(cls=OneLineErrorGroup)
@click.version_option(package_name="flowgraph-tracking")
def main() -> None:
    """Track objects in microscopy movies by optimising over the whole movie at once.

    A movie is a TIFF, HDF5 or OME-Zarr file, or a directory of numbered images.

    \b
    Examples:
      flowgraph demo
      flowgraph link masks.tif -o tracks.h5
    """


@main.command("link")
@click.argument("sources", nargs=-1, required=True)
@click.option("--images", help="Raw movie in which to measure the intensity of each mask.")
@add_divisions_option
@click.option("--merges", is_flag=True, help="Allow two objects to merge into one.")
@click.option("--max-step", type=float, help="Maximum displacement per frame.")
@click.option(
    "--max-gap",
    type=int,
    default=2,
    show_default=True,
    help="Maximum number of consecutive frames in which an object is undetected.",
)
@click.option(
    "--repair/--no-repair",
    default=True,
    help="Whether to join fragments, divide shared masks and discard debris.",
)
@click.option("--spacing", metavar="[Z,]Y,X", help="Size of a coordinate unit along each axis.")
@click.option(
    "--column",
    multiple=True,
    metavar="ROLE=NAME",
    help="Table column that holds frame, z, y or x, such as frame=Image. Repeatable.",
)
@click.option("--decimal", type=click.Choice([".", ","]), help="Decimal mark of the table.")
@add_tracking_options
def link_detections(
    sources: tuple[str, ...],
    images: str | None,
    spacing: str | None,
    column: tuple[str, ...],
    decimal: str | None,
    repair: bool,
    **options: Any,
) -> None:
    """Link a CSV table of points, or a movie of masks.

    Several movies of masks are treated as competing segmentations of one movie.

    \b
    Examples:
      flowgraph link spots.csv -o tracks.csv --no-divisions
      flowgraph link masks.tif --images raw.tif -o tracks.xml
      flowgraph link cellpose/ stardist/ -o 01_RES --format challenge
    """
    movie_options = _pop_movie_options(options)
    options["spacing"] = _parse_spacing(spacing)
    columns = _parse_columns(column)
    if Path(sources[0]).suffix.lower() in TABLE_SUFFIXES:
        if len(sources) > 1 or images or movie_options["frames"] != slice(None):
            raise ValueError("--images, --frames and multiple sources require masks, not a table")
        if options["format"] == "challenge":
            raise ValueError("--format challenge requires masks: link masks, not a table")
        points = fg.read_points(sources[0], columns, decimal=decimal)
        _track_and_save(fg.track_points, points, **options)
        return

    raw_movie = None
    if images:
        channel = movie_options.pop("channel")  # it refers to the raw movie, not to the masks
        raw_movie = fg.read_movie(images, frames=movie_options["frames"], channel=channel)
    label_movies = {source: fg.read_movie(source, **movie_options) for source in sources}
    labels = label_movies if len(label_movies) > 1 else label_movies[sources[0]]
    _track_and_save(fg.track_labels, labels, raw_movie, repair=repair, **options)


@main.command("cells")
@click.argument("movie")
@click.option("--diameter", type=float, help="Typical cell diameter in pixels. Default: estimated.")
@click.option("--masks", help="Movie of foreground masks to use instead of the built-in detector.")
@add_divisions_option
@add_tracking_options
def track_cells(movie: str, diameter: float | None, masks: str | None, **options: Any) -> None:
    """Track cells and their divisions in a raw phase-contrast or fluorescence movie.

    \b
    Examples:
      flowgraph cells movie.tif -o tracks.h5
      flowgraph cells 01/ --diameter 25 -o 01_RES --format challenge
    """
    movie_options = _pop_movie_options(options)
    images = fg.read_movie(movie, **movie_options)
    foreground = fg.read_movie(masks, frames=movie_options["frames"]) if masks else None
    _track_and_save(fg.track_cells, images, diameter, foreground, **options)


@main.command("tips")
@click.argument("movie")
@click.option("--width", type=float, help="Filament width in pixels. Default: estimated.")
@click.option(
    "--max-gap",
    type=int,
    default=15,
    show_default=True,
    help="Maximum number of consecutive frames in which a tip is undetected.",
)
@add_tracking_options
def track_tips(movie: str, width: float | None, **options: Any) -> None:
    """Track the tips of mitochondria, or other filaments, in a fluorescence movie.

    \b
    Example:
      flowgraph tips mitochondria.tif --channel 1 -o tips.csv
    """
    if options["format"] == "challenge":
        raise ValueError("--format challenge requires masks, and tips have none")
    images = fg.read_movie(movie, **_pop_movie_options(options))
    _track_and_save(fg.track_tips, images, width, **options)


@main.command("evaluate")
@click.argument("result")
@click.argument("truth")
@click.option(
    "--radius",
    type=float,
    default=5,
    show_default=True,
    help="Maximum distance between matched points.",
)
def evaluate_tracks(result: str, truth: str, radius: float) -> None:
    """Score tracks against the ground truth. Each may be in any format that flowgraph saves.

    \b
    Example:
      flowgraph evaluate tracks.h5 01_GT/TRA --radius 10
    """
    click.echo(fg.metrics.score_tracks(fg.read_tracks(result), fg.read_tracks(truth), radius))
    click.echo(f"Points matched within {radius:g}; for large cells, give their radius as --radius.")


@main.command("demo")
@click.option(
    "--output", "-o", default="flowgraph-demo.png", show_default=True, help="Output image file."
)
@click.option("--overwrite", is_flag=True, help="Replace the image if it exists.")
@click.option(
    "--seed", type=click.IntRange(min=0), default=0, help="Random seed of the simulation."
)
def run_demo(output: str, overwrite: bool, seed: int) -> None:
    """Simulate dividing cells, track them, print the score and save a plot.

    \b
    Example:
      flowgraph demo --seed 3 -o colony.png
    """
    from matplotlib.figure import Figure  # slow to import

    truth = fg.simulate.dividing_cells(seed=seed)
    click.echo(f"Tracking {len(truth.points):,} simulated detections (the first run compiles)...")
    tracks = fg.track_points(truth.points)
    click.echo(format_text(tracks.summary()))
    click.echo(fg.metrics.score_links(tracks.links, truth.links))
    figure = Figure(figsize=(7, 7.4), layout="constrained")
    fg.plots.draw_tracks(figure.subplots(), tracks)
    path = Path(output) if overwrite else find_unused_path(Path(output))
    with write_atomically(path, overwrite) as temporary_path:
        figure.savefig(temporary_path, format=path.suffix[1:] or "png", dpi=110)
    click.echo(f"Saved {path}")


def _pop_movie_options(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the keyword arguments of `read_movie` from `options`, and return them."""
    movie_options = {name: options.pop(name) for name in ("channel", "axes", "dataset")}
    return movie_options | {"frames": _parse_frames(options.pop("frames"))}


def _parse_frames(text: str | None) -> slice:
    match = re.fullmatch(r"(\d*):(\d*)", text or ":")
    if match is None:
        raise ValueError(
            f"--frames must be START:STOP, such as 150:250 (STOP is excluded), not {text!r}"
        )
    return slice(*(int(bound) if bound else None for bound in match.groups()))


def _parse_spacing(text: str | None) -> list[float] | None:
    if text is None:
        return None
    try:
        return [float(size) for size in text.split(",")]
    except ValueError:
        raise ValueError(f"--spacing must be [Z,]Y,X, such as 2,0.5,0.5, not {text!r}") from None


def _parse_columns(assignments: tuple[str, ...]) -> dict[str, str]:
    for text in assignments:
        if "=" not in text:
            raise ValueError(f"--column must be ROLE=NAME, such as frame=Image, not {text!r}")
    return dict(text.split("=", 1) for text in assignments)


def _track_and_save(
    tracker: Callable[..., fg.Tracks],
    *inputs: Any,
    output: str,
    format: str | None,
    overwrite: bool,
    scheduler: str | None,
    **tracker_options: Any,
) -> None:
    from flowgraph.io.tracks.dispatch import resolve_format  # slow to import

    resolve_format(output, format, overwrite)  # fail before tracking if the output is invalid
    client_context = (
        import_optional("distributed", extra="dask").Client(scheduler)
        if scheduler
        else nullcontext()
    )
    with client_context as client:
        tracks = tracker(*inputs, client=client, **tracker_options)
        tracks.save(output, format, overwrite=overwrite)
    click.echo(format_text(tracks.summary()))
    click.echo(f"Saved {output}")

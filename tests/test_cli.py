import re
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from matplotlib.image import imread

import flowgraph as fg
from fixtures import get_link_pairs, render_masks
from flowgraph._utils.messages import Argument, Tracker
from flowgraph.cli import format_reference, main

SIMULATION = fg.simulate.dividing_cells(12, 12, (130, 130), division_rate=0.04, seed=3)
LABELS = render_masks(SIMULATION.points, (130, 130), 5)


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    """Run each test in a temporary directory that holds valid and ambiguous inputs."""
    monkeypatch.chdir(tmp_path)
    SIMULATION.points.to_csv("spots.csv")
    tifffile.imwrite("masks.tif", LABELS)
    tifffile.imwrite("channels.tif", LABELS.astype(np.uint16), imagej=True)
    tifffile.imwrite("volumes.tif", np.zeros((5, 6, 8, 8), np.uint8))
    tifffile.imwrite("negative.tif", LABELS - 1)
    Path("commas.csv").write_text('frame,y,x\n0,"1,250",7\n')
    Path("seconds.csv").write_text("t,y,x\n0,1,2\n0.5,1,2\n")
    with h5py.File("arrays.h5", "w") as file:
        file.update(a=LABELS, b=LABELS)


def run_command(command_line):
    return CliRunner().invoke(main, command_line.split(), catch_exceptions=False)


def parse_link_f1(result):
    return float(re.search(r"links: .* F1 (\S+)", result.stdout)[1])


def test_link_matches_the_api_and_prints_a_summary():
    result = run_command("link spots.csv -o t.h5")
    assert (result.exit_code, result.stderr) == (0, "")
    assert re.search(r"objects.*tracks.*divisions.*step.*optimal.*Saved t.h5", result.stdout, re.S)
    assert (
        get_link_pairs(fg.read_tracks("t.h5")) == get_link_pairs(fg.track_points(SIMULATION.points))
    ).all()


def test_evaluate_compares_results_in_different_formats():
    assert run_command("link spots.csv -o t.h5").exit_code == 0
    assert run_command("link masks.tif --images masks.tif -o RES --format challenge").exit_code == 0
    assert parse_link_f1(run_command("evaluate RES t.h5")) > 0.95


def test_link_passes_its_options_to_the_tracker():
    Path("t.h5").touch()
    result = run_command("link spots.csv -o t.h5 --overwrite --no-divisions --spacing 1,1")
    assert result.exit_code == 0
    assert fg.read_tracks("t.h5").divisions.empty


def test_cells_and_tips_track_a_movie_file():
    cell_movie = fg.simulate.cell_movie(frames=8, shape=(128, 128), cells=6)
    tifffile.imwrite("cells.tif", cell_movie.images)
    tifffile.imwrite("tips.tif", fg.simulate.filament_movie(12).images)
    for command, estimate in ("cells", "cell diameter"), ("tips", "filament width"):
        assert estimate in run_command(f"{command} {command}.tif -o {command}.csv").stdout
        assert len(fg.read_tracks(f"{command}.csv").links) > 30


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("link missing.csv -o t.h5", "no such file or directory: missing.csv"),
        ("link spots.csv", "Missing option '--output'"),
        ("link spots.csv -o t.h5 --spacing a", "--spacing must be [Z,]Y,X"),
        ("link spots.csv -o t.h5 --column x", "--column must be ROLE=NAME"),
        ("link masks.tif -o t.h5 --frames 3", "--frames must be START:STOP"),
        ("link spots.csv -o t.h5 --frames 3:5", "require masks, not a table"),
        ("link spots.csv -o t.h5 --max-gap -1", "max_gap must be"),
        ("link spots.csv -o RES --format challenge", "link masks, not a table"),
        ("tips masks.tif -o RES --format challenge", "requires masks"),
        ("cells spots.csv -o t.h5", "it is not TIFF or HDF5"),
        ("evaluate spots.csv spots.csv", "no column of track ids"),
        ("demo -o missing/demo.png", "cannot save"),
        # The library raises these, and they recommend an option or a command.
        ("link masks.tif -o spots.csv", "spots.csv exists; pass --overwrite to"),
        ("link spots.csv -o t.h5 --column x=Col", "specify it with --column x=NAME"),
        ("link seconds.csv -o t.h5", "select another column with --column\n"),
        ("link commas.csv -o t.h5", "specify --decimal , or --decimal ."),
        ("link channels.tif -o t.h5", "--channel, from 0; if they are frames, pass --axes TYX"),
        ("link volumes.tif -o t.h5", "such as --axes TZYX or --axes TCYX"),
        ("link arrays.h5 -o t.h5", "select one with --dataset\n"),
        ("link negative.tif -o t.h5", "use flowgraph cells"),
    ],
)
def test_an_error_is_one_line_with_a_nonzero_exit_code(command_line, message):
    result = run_command(command_line)
    assert result.exit_code
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize("name", ["channel=1.tif", "dataset=a_axes='TYX'.tif", "columns=3.tif"])
def test_a_file_name_that_resembles_an_argument_is_not_rewritten(name):
    assert f"no such file or directory: {name}\n" in run_command(f"link {name} -o t.h5").stderr
    Path("channels.tif").rename(name)
    expected = f"from {name}: it has 12 channels: select one with --channel,"
    assert expected in run_command(f"link {name} -o t.h5").stderr


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        (Argument("max_gap", 3), "--max-gap 3"),
        (Argument("divisions", False), "--no-divisions"),
        (Argument("cell_diameter"), "--diameter"),
        (Argument("columns", {"frame": "Image", "x": ...}), "--column frame=Image --column x=NAME"),
        (Tracker("labels"), "flowgraph link"),
    ],
)
def test_references_are_formatted_as_options_and_commands(reference, expected):
    assert format_reference(reference) == expected


@pytest.mark.parametrize("command", main.commands)
def test_each_help_text_has_an_example(command):
    help_text = run_command(f"{command} --help").stdout
    assert re.search(rf"Examples?:\s+flowgraph {command}", help_text)


def test_demo_scores_well_and_does_not_replace_an_image():
    assert parse_link_f1(run_command("demo")) > 0.98
    assert imread("flowgraph-demo.png").std() > 0.05
    assert "Saved flowgraph-demo-2.png" in run_command("demo").stdout

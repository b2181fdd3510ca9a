from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile

import flowgraph as fg
from flowgraph.units import UNITS, Calibration, convert_length, get_unit

MICROMETER_SPELLINGS = ["µm", "\N{GREEK SMALL LETTER MU}m", "um", "micron", "microns", "micrometer"]


def test_each_spelling_names_one_unit():
    for unit in UNITS:
        for spelling in unit.symbol, unit.name, *unit.aliases:
            assert get_unit(spelling) == unit


def test_an_unlisted_unit_keeps_its_spelling():
    unit = get_unit("furlong")
    assert (unit.symbol, unit.name, unit.micrometers) == ("furlong", "furlong", None)


@pytest.mark.parametrize(
    ("source_unit", "target_unit", "expected"),
    [
        ("nm", "µm", 0.002),
        ("millimeter", "micron", 2000),
        ("m", "mm", 2000),
        ("pixel", "µm", 2),
        ("s", "µm", 2),
        ("nm", "furlong", 2),
        (None, "µm", 2),
    ],
)
def test_lengths_are_converted_only_between_physical_lengths(source_unit, target_unit, expected):
    assert convert_length(2, source_unit, target_unit) == pytest.approx(expected)


@pytest.mark.parametrize("value", [None, 0, -1, np.nan, np.inf, ""])
def test_an_invalid_size_is_unknown_and_has_no_unit(value):
    assert Calibration.from_metadata([value, value], value, "µm", "s") == Calibration()


def test_an_axis_without_a_size_takes_that_of_x():
    assert Calibration.from_metadata([None, "0.25", 0.5], "3", "µm", "s") == Calibration(
        (0.5, 0.25, 0.5), 3, "µm", "s"
    )
    assert Calibration.from_metadata([2, None, None], None, None, None).spacing == (2, 1, 1)


def test_spacing_is_aligned_to_the_last_axis():
    assert Calibration((0.25, 0.5)).get_spacing(3).tolist() == [1, 0.25, 0.5]
    assert Calibration((2, 0.25, 0.5)).get_spacing(2).tolist() == [0.25, 0.5]
    assert Calibration().get_spacing(2).tolist() == [1, 1]


@pytest.mark.parametrize("spelling", MICROMETER_SPELLINGS)
def test_speeds_and_geff_share_the_table_of_units(spelling, tmp_path):
    points = pd.DataFrame({"frame": range(4), "y": 0.0, "x": np.arange(4.0)})
    tracks = fg.Tracks(points, [(0, 1), (1, 2), (2, 3)])
    tracks = replace(tracks, calibration=Calibration((0.5, 0.5), 2, spelling, "min"))
    tracks.save(tmp_path / "tracks.geff")
    loaded = fg.read_tracks(tmp_path / "tracks.geff")
    assert loaded.calibration == Calibration((0.5, 0.5), 2, "micrometer", "minute")
    for version in tracks, loaded:
        assert fg.motility.track_speeds(version).unit.item() == "µm/min"


@pytest.mark.parametrize("spelling", ["um", "microns", r"\u00B5m"])
def test_imagej_z_spacing_is_converted_to_the_unit_of_x(spelling, tmp_path):
    metadata = {"axes": "TZYX", "unit": spelling, "zunit": "nm", "spacing": 2000}
    pixels = np.zeros((2, 2, 8, 8), np.uint8)
    path = tmp_path / "movie.tif"
    tifffile.imwrite(path, pixels, imagej=True, resolution=(2, 2), metadata=metadata)
    calibration = fg.read_movie(path).calibration
    assert calibration.spacing == (2, 0.5, 0.5)
    assert get_unit(calibration.space_unit).symbol == "µm"

import gzip
import re

import numpy as np
import pandas as pd
import pytest

import flowgraph as fg

EXPECTED_POINTS = pd.DataFrame(
    {"frame": [0, 0, 1], "y": [1.5, 20.25, 2.0], "x": [3.0, 1400.5, 4.125]}
)
ROWS = "0,1.5,3\n0,20.25,1400.5\n1,2,4.125\n"


def read_text(tmp_path, text, encoding="utf-8", **options):
    """Write `text` to a CSV file and read it with `read_points`."""
    (path := tmp_path / "points.csv").write_bytes(text.encode(encoding))
    return fg.read_points(path, **options)


def format_rows(template):
    """Format each of `ROWS`. In `template`, {0} is the frame, {1} is y and {2} is x."""
    return "".join(template.format(*line.split(",")) + "\n" for line in ROWS.split())


@pytest.mark.parametrize(
    "text",
    [
        "frame,y,x\n" + ROWS,
        ",y,x,mass,frame\n" + format_rows("7,{1},{2},9.5,{0}"),
        "label,centroid-0,centroid-1,frame\n" + format_rows("1,{1},{2},{0}"),
        "t,x,y,z,label\n" + format_rows("{0}.0,{2},{1},0.0,2.0"),
        "ImageNumber,Location_Center_X,Location_Center_Y\n" + format_rows("{0},{2},{1}"),
        "ID,POSITION_X,POSITION_Y,POSITION_T,FRAME\nID,X,Y,T,Frame\nID,X,Y,T,Frame\n,(µm),(µm),(s),\n"
        + format_rows("5,{2},{1},{0},{0}"),
        "My spots, 2 May\n\nFrame , Y (px) , X [px]\n" + ROWS + ",,\n\n",
        "\ufeffframe,y,x\r\n" + ROWS.replace("\n", "\r\n"),
        "frame,y,x\r" + ROWS.replace("\n", "\r"),
        "sep=;\nframe;y;x;\n" + format_rows("{0};{1};{2};").replace(".", ","),
        'frame,y,x\n0,"1,5",3\n0,"20,25","1400,5"\n1,2,"4,125"\n',
        'frame,y,x\n0,1.5,3\n0,20.25,"1,400.5"\n1,2,4.125\n',
        "frame;y;x\n0;1,5;3\n0;20,25;1.400,5\n1;2;4,125\n",
        "frame,y,x,frame\n" + format_rows("{0},{1},{2},{0}"),
        "X,Y,Slice,Frame\n" + format_rows("{2},{1},{0},1"),
        "frame\ty\tx\n" + ROWS.replace(",", "\t"),
        "# frame y x\n" + ROWS.replace(",", "   "),
    ],
)
def test_each_dialect_gives_the_same_points(tmp_path, text):
    points = read_text(tmp_path, text)
    pd.testing.assert_frame_equal(points.iloc[:, :3], EXPECTED_POINTS)
    assert "z" not in points


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_each_encoding_preserves_non_ascii_text(tmp_path, encoding):
    points = read_text(tmp_path, "frame,y,x,Größe (µm²)\n" + format_rows("{0},{1},{2},é"), encoding)
    pd.testing.assert_frame_equal(points, EXPECTED_POINTS.assign(**{"Größe (µm²)": "é"}))


def test_three_centroid_columns_are_z_y_x(tmp_path):
    points = read_text(tmp_path, "frame,centroid-0,centroid-1,centroid-2\n0,1,2,3\n")
    assert points.to_dict("records") == [{"frame": 0, "z": 1, "y": 2, "x": 3}]


def test_the_columns_argument_overrides_the_aliases(tmp_path):
    points = read_text(
        tmp_path,
        "Bild,y,col,x\n" + format_rows("{0},{1},{2},9"),
        columns={"frame": "Bild", "x": "col"},
    )
    pd.testing.assert_frame_equal(points, EXPECTED_POINTS.assign(input_x=9))


def test_the_decimal_argument_resolves_an_ambiguous_comma(tmp_path):
    text = 'frame,y,x\n0,"1,250",7\n'
    with pytest.raises(ValueError, match="'1,250' may have a decimal comma or a thousands"):
        read_text(tmp_path, text)
    assert [read_text(tmp_path, text, decimal=mark).y[0] for mark in ",."] == [1.25, 1250]


def test_a_header_without_rows_gives_an_empty_table(tmp_path):
    assert fg.track_points(read_text(tmp_path, "frame,y,x\n")).points.empty


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "found no column for frame, x, y"),
        ("image,y,x\n" + ROWS, "['image', 'y', 'x']: specify it with columns={'frame': ...}"),
        ("frame,y,x\n0,1,2\n\n1,2,\n", "line 4 has no value in column 'x'"),
        ("frame,y,x\n0,1,2\nTotal,1,2\n", "line 3 has 'Total' in column 'frame'"),
        ("frame,y,x\n0,,\n1,2,3\n", "line 2 has no value in column 'y'"),
        (
            "t,y,x\n0,1,2\n0.5,1,2\n",
            "line 3 has '0.5' in column 't', where frame must be an integer",
        ),
        ("frame,y,x\n0,1,5,2,5\n", "cannot read points from"),
        ("frame,Y,X,X\n0,1,2,3\n", "could each be x"),
        ("frame,y,x,Group_Number\n0,1,2,1\n1,1,2,2\n", "identifies several movies"),
        ("PK\x03\x04", "save the sheet as CSV"),
    ],
)
def test_errors_name_their_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read_text(tmp_path, text)


@pytest.mark.parametrize(
    ("content", "message"),
    [(gzip.compress(b"frame,y,x"), "decompress it first"), (b"\x81\x8d\x00", "it is not text")],
    ids=["gzip", "binary"],
)
def test_binary_files_are_rejected(tmp_path, content, message):
    (path := tmp_path / "points.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        fg.read_points(path)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
@pytest.mark.parametrize(("word", "row_count"), [("été", 20), ("n°1", 500), ("é", 10)])
def test_encoding_is_detected_in_repetitive_text(word, row_count, encoding, tmp_path):
    text = "frame,y,x,note\n" + "".join(f"{frame},1,2,{word}\n" for frame in range(row_count))
    (path := tmp_path / "p.csv").write_text(text, encoding)
    assert set(fg.read_points(path).note) == {word}


def test_identifiers_stay_strings_and_missing_numbers_become_nan(tmp_path):
    (path := tmp_path / "p.csv").write_text(
        "frame,x,y,well,drug,mass\n00,1,1,007,NA,NA\n01,1,2,1E3,None,2.5\n"
    )
    points = fg.read_points(path)
    assert points[["frame", "well", "drug"]].to_numpy().tolist() == [
        [0, "007", "NA"],
        [1, "1E3", "None"],
    ]
    np.testing.assert_array_equal(points.mass, [np.nan, 2.5])

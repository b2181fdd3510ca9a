import pickle

import pytest

from flowgraph._utils.messages import Argument, Message, Tracker, get_message
from flowgraph.io.errors import wrap_read_errors

MESSAGE = Message(t"pass {Argument('axes', 'TYX')} or use {Tracker('cells')}")


def render_names(message):
    return message.render(lambda reference: f"<{reference.name}>")


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        (Argument("channel"), "channel="),
        (Argument("axes", "TYX"), "axes='TYX'"),
        (Argument("overwrite", True), "overwrite=True"),
        (Argument("columns", {"x": ..., "y": "Row"}), "columns={'x': ..., 'y': 'Row'}"),
        (Tracker("cells"), "track_cells"),
    ],
)
def test_an_exception_shows_python_syntax(reference, expected):
    assert str(ValueError(Message(t"try {reference}"))) == f"try {expected}"


def test_other_interpolations_are_formatted_as_in_an_f_string():
    name, count = "channel=1.tif", 1234
    message = Message(t"{name!r} has {count:,} frames; set {Argument('frames')}")
    assert render_names(message) == "'channel=1.tif' has 1,234 frames; set <frames>"


def test_nested_messages_keep_their_structure():
    assert render_names(Message(t"hint: {MESSAGE}", "!")) == "hint: pass <axes> or use <cells>!"


def test_an_unstructured_error_is_plain_text():
    assert render_names(get_message(ValueError("pass axes='TYX'"))) == "pass axes='TYX'"
    error = OSError(2, "No such file")
    assert get_message(error) == str(error)


@pytest.mark.parametrize("error_type", [ValueError, FileExistsError])
def test_structure_survives_pickling(error_type):
    error = error_type(Message(MESSAGE, t", or {Argument('columns', {'x': ...})}"))
    unpickled_error = pickle.loads(pickle.dumps(error))
    assert str(unpickled_error) == str(error)
    assert get_message(unpickled_error).parts == get_message(error).parts


def test_structure_survives_nested_read_error_wrappers():
    with (
        pytest.raises(ValueError, match="pass axes='TYX' or use track_cells") as raised,
        wrap_read_errors("tracks", "RES"),
        wrap_read_errors("a movie", "masks.tif"),
    ):
        raise RuntimeError(MESSAGE)
    assert render_names(get_message(raised.value)) == (
        "cannot read tracks from RES: cannot read a movie from masks.tif: "
        "pass <axes> or use <cells>"
    )

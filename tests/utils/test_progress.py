import io
import sys

import numpy as np
import pytest

import flowgraph as fg
from flowgraph._utils import progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_displayed_only_in_a_terminal(monkeypatch, is_terminal):
    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

    labels = np.zeros((12, 32, 32), np.int32)
    labels[:, 4:12, 4:12], labels[:, 18:26, 18:26] = 1, 2
    stderr = Stream()
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    fg.track_labels(labels)
    if is_terminal:
        assert "Measuring" in stderr.getvalue()
    else:
        assert stderr.getvalue() == ""

"""Detection of cells and mitoses in raw images.

Frames are first resampled so that a typical cell is 10 pixels across. Throughout this package,
"working pixels" are pixels at that scale.
"""

from flowgraph.cells.mitosis_baseline import mitosis_responses
from flowgraph.cells.mitosis_classifier import MitosisClassifier
from flowgraph.cells.pixel_classifier import PixelClassifier

__all__ = ["MitosisClassifier", "PixelClassifier", "mitosis_responses"]

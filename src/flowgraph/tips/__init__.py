"""Detection of the tips of filaments, such as mitochondria, in fluorescence movies.

Frames are first resampled so that filaments are about 3 pixels wide. Throughout this package,
"working pixels" are pixels at that scale, and "the paper" is the published tip tracker that
docs/tips.md compares with.
"""

from flowgraph.tips.detection import detect_tips
from flowgraph.tips.forest_detector import TipForest
from flowgraph.tips.skeleton_detector import Skeleton
from flowgraph.tips.training import cross_validate

__all__ = ["Skeleton", "TipForest", "cross_validate", "detect_tips"]

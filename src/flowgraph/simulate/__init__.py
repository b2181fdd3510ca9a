"""Simulate detections and movies with known ground truth."""

from flowgraph.simulate.cell_appearance import FLUORESCENCE, PHASE_CONTRAST, Look, random_look
from flowgraph.simulate.cell_dynamics import dividing_cells
from flowgraph.simulate.cell_movies import CellMovie, cell_movie
from flowgraph.simulate.detections import Scene
from flowgraph.simulate.filament_movies import FilamentMovie, filament_movie
from flowgraph.simulate.filament_scenes import HARD_SCENE, PAPER_SCENE, FilamentScene, random_scene
from flowgraph.simulate.mask_rendering import MaskMovie, render_masks
from flowgraph.simulate.particles import particles
from flowgraph.simulate.segmentation_errors import CorruptedMasks, corrupt_masks

__all__ = [
    "FLUORESCENCE",
    "HARD_SCENE",
    "PAPER_SCENE",
    "PHASE_CONTRAST",
    "CellMovie",
    "CorruptedMasks",
    "FilamentMovie",
    "FilamentScene",
    "Look",
    "MaskMovie",
    "Scene",
    "cell_movie",
    "corrupt_masks",
    "dividing_cells",
    "filament_movie",
    "particles",
    "random_look",
    "random_scene",
    "render_masks",
]

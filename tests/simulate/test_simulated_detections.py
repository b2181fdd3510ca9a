import numpy as np
import pytest

from flowgraph.simulate import dividing_cells, particles


def compute_displacements(simulation):
    """Return the (E, 1 + D) differences of frame and position along the links."""
    source, target = simulation.points.to_numpy()[simulation.links.to_numpy().T]
    return target - source


def test_cell_links_form_binary_trees_of_short_forward_steps():
    points, links = simulation = dividing_cells(missed=0, false=0, step=1, diameter=10)
    displacement = compute_displacements(simulation)
    assert (displacement[:, 0] == 1).all()
    assert np.linalg.norm(displacement[:, 1:], axis=1).max() < 12
    assert links.target.is_unique
    assert links.source.value_counts().max() == 2
    entry_positions = points.drop(links.target).query("frame > 0")[["y", "x"]]
    border_distance = np.minimum(entry_positions, 511 - entry_positions).min(axis=1)
    assert (border_distance < 12).all()


def test_a_division_rate_of_zero_gives_no_divisions():
    assert dividing_cells(division_rate=0).links.source.is_unique


def test_particle_displacements_have_the_specified_drift_and_standard_deviation():
    simulation = particles(300, 30, (300, 400, 500), step=1.5, drift=(0, 1, -2), missed=0, false=0)
    displacement = compute_displacements(simulation)[:, 1:]
    assert simulation.points.columns.tolist() == ["frame", "z", "y", "x"]
    assert displacement.mean(axis=0) == pytest.approx([0, 1, -2], abs=0.1)
    assert displacement.std(axis=0) == pytest.approx([1.5] * 3, rel=0.05)
    assert len(simulation.points) / 30 == pytest.approx(300, rel=0.1)


def test_missed_detections_give_gaps_and_false_positives_have_no_links():
    gap_lengths = compute_displacements(particles(missed=0.2, false=0))[:, 0] - 1
    assert (gap_lengths > 0).mean() == pytest.approx(0.2, abs=0.03)
    points, links = particles(missed=0, false=0.25)
    is_linked = points.index.isin(links.to_numpy().ravel())
    assert (~is_linked).sum() / is_linked.sum() == pytest.approx(0.25, abs=0.03)

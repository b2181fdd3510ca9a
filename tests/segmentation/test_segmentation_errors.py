"""`track_labels` on small scenes with one known segmentation error, and on simulated errors."""

import numpy as np
import pytest
from scipy.spatial import KDTree

import flowgraph as fg
from fixtures import track_with_both_solvers

FRAME_COUNT = 30
RADIUS = 9
GRID = np.array([(y, x) for y in range(24, 192, 48) for x in range(24, 192, 48)], float)
CELL = 6  # the label of the cell with the error
NEIGHBOR_OFFSETS = np.array([[0, 19], [17, 9.5], [17, -9.5]])
INTERVALS = {
    "one frame": np.s_[10:11],
    "three frames": np.s_[10:13],
    "most frames": np.s_[3:27],
    "from the first frame": np.s_[:8],
    "until the last frame": np.s_[22:],
}
in_each_interval = pytest.mark.parametrize("frames", INTERVALS.values(), ids=INTERVALS)


def render_cells(neighbor_count=0, z_spacing=None):
    """Return the labels and centres of 16 distant cells, and of some neighbours that touch `CELL`.

    With `z_spacing`, the cells are balls in a volume with that distance between planes.
    """
    steps = np.random.default_rng(0).normal(0, 0.5, (FRAME_COUNT, len(GRID), 2))
    centers = GRID + steps.cumsum(axis=0)
    neighbors = centers[:, [CELL - 1]] + NEIGHBOR_OFFSETS[:neighbor_count]
    centers = np.concatenate([centers, neighbors], axis=1)
    shape = (192, 192) if z_spacing is None else (7, 192, 192)
    pixels = np.indices(shape).reshape(len(shape), -1).T.astype(float)
    positions = centers
    if z_spacing is not None:
        pixels[:, 0] = (pixels[:, 0] - 3) * z_spacing
        positions = np.pad(centers, [(0, 0), (0, 0), (1, 0)])
    nearest = [KDTree(p).query(pixels, distance_upper_bound=RADIUS)[1] for p in positions]
    return (np.reshape(nearest, (-1, *shape)) + 1) % (centers.shape[1] + 1), centers


def cut_cell(labels, centers, frames, fragment_count, gap_pixels=0):
    masks, x = labels.copy(), np.arange(labels.shape[-1])
    for t in range(FRAME_COUNT)[frames]:
        for index in range(1, fragment_count):
            cut = centers[t, CELL - 1, 1] + RADIUS * (2 * index / fragment_count - 1)
            masks[t][(labels[t] == CELL) & (x > cut)] = 90 + index
            masks[t][(labels[t] == CELL) & (x > cut) & (x <= cut + gap_pixels)] = 0
    return masks


def share_mask(labels, frames):
    masks = labels.copy()
    masks[frames][labels[frames] > len(GRID)] = CELL
    return masks


def assert_labels_recovered(tracks, masks, labels):
    """Check that each cell is one track, which has at least 90% of its pixels in every frame."""
    assert tracks.divisions.empty
    corrected = tracks.relabel(masks)
    assert corrected.max() == labels.max()
    for label in range(1, labels.max() + 1):
        is_cell = (labels == label) & (masks > 0)
        is_recovered = is_cell & (corrected == np.bincount(corrected[is_cell]).argmax())
        axes = tuple(range(1, labels.ndim))
        assert (is_recovered.sum(axes) >= 0.9 * is_cell.sum(axes)).all(), label


@in_each_interval
@pytest.mark.parametrize(("fragment_count", "gap_pixels"), [(2, 0), (2, 1), (3, 0)])
def test_fragments_are_joined(frames, fragment_count, gap_pixels):
    labels, centers = render_cells()
    masks = cut_cell(labels, centers, frames, fragment_count, gap_pixels)
    tracks = fg.track_labels(masks)
    assert_labels_recovered(tracks, masks, labels)
    assert tracks.repairs.frame.tolist() == list(range(FRAME_COUNT)[frames])
    assert set(tracks.repairs.member_count) == {fragment_count}


@in_each_interval
@pytest.mark.parametrize("cell_count", [2, 3, 4])
def test_shared_masks_are_divided(frames, cell_count):
    labels, _ = render_cells(cell_count - 1)
    masks = share_mask(labels, frames)
    tracks = fg.track_labels(masks)
    assert_labels_recovered(tracks, masks, labels)
    assert tracks.repairs.frame.tolist() == list(range(FRAME_COUNT)[frames])
    assert set(tracks.repairs.member_count) == {cell_count}


def test_both_kinds_are_repaired_in_anisotropic_3d():
    labels, centers = render_cells(1, z_spacing=3)
    masks = share_mask(cut_cell(labels, centers, np.s_[4:8], 2), np.s_[15:24])
    tracks = track_with_both_solvers(fg.track_labels, masks, spacing=(3, 1, 1))
    assert_labels_recovered(tracks, masks, labels)
    assert tracks.repairs.kind.tolist() == ["union"] * 4 + ["shared"] * 9


@pytest.mark.parametrize("pixel_size", [0.001, 1000])
def test_repairs_do_not_depend_on_the_unit_of_length(pixel_size):
    labels, centers = render_cells(1)
    masks = share_mask(cut_cell(labels, centers, np.s_[4:8], 2), np.s_[15:24])
    assert_labels_recovered(fg.track_labels(masks, spacing=[pixel_size] * 2), masks, labels)


def test_touching_cells_are_not_repaired():
    labels, _ = render_cells(3)
    tracks = fg.track_labels(labels)
    assert tracks.repairs.empty
    assert_labels_recovered(tracks, labels, labels)


def test_daughters_that_separate_are_a_division():
    labels, centers = render_cells()
    y, x = np.indices(labels.shape[1:])
    for t in range(12, FRAME_COUNT):
        labels[t][labels[t] == CELL] = 0
        for label, sign in (90, -1), (91, 1):
            center_y, center_x = centers[t, CELL - 1] + [0, sign * min(t - 5, 14)]
            labels[t][np.hypot(y - center_y, x - center_x) < RADIUS / np.sqrt(2)] = label
    tracks = fg.track_labels(labels)
    assert tracks.divisions.frame.tolist() == [11]
    assert tracks.repairs.empty


@pytest.mark.parametrize("width", [1, 3])
def test_specks_are_neither_tracks_nor_daughters(width):
    labels, centers = render_cells()
    masks, rng = labels.copy(), np.random.default_rng(1)
    for t, index in np.ndindex(FRAME_COUNT, 9):
        angle = rng.uniform(0, 2 * np.pi)
        y, x = centers[t, index] + rng.uniform(16, 20) * np.array([np.sin(angle), np.cos(angle)])
        masks[t, int(y) : int(y) + width, int(x) : int(x) + width] = 100 + index
    tracks = fg.track_labels(masks)
    assert set(tracks.points.query("label >= 100").track_id) == {-1}
    assert tracks.divisions.empty
    assert tracks.points.track_id.max() + 1 == len(GRID)
    assert not tracks.label_images()[labels == 0].any()


def test_small_objects_that_last_are_not_debris():
    labels, centers = render_cells()
    for t, index in np.ndindex(FRAME_COUNT, 3):
        y, x = (centers[t, index] + 24).astype(int)
        labels[t, y : y + 3, x : x + 3] = 17 + index
    assert_labels_recovered(fg.track_labels(labels), labels, labels)


def test_repair_can_be_disabled():
    labels, centers = render_cells(1)
    masks = share_mask(cut_cell(labels, centers, np.s_[4:8], 2), np.s_[15:18])
    assert fg.track_labels(masks, repair=False).repairs.empty
    assert set(fg.track_labels(masks, occlusions=False).repairs.kind) == {"union"}


def test_a_known_link_keeps_its_masks_out_of_unions():
    masks = cut_cell(*render_cells(), np.s_[10:13], 2)
    rows = fg.track_labels(masks).points.query("label == 91").index[:2].tolist()
    tracks = fg.track_labels(masks, known_links=[rows])
    assert tracks.links.set_index(["source", "target"]).confidence[tuple(rows)] > 0.9999


def test_a_repair_lowers_the_confidence_of_its_links_until_it_is_confirmed():
    masks = cut_cell(*render_cells(), np.s_[10:13], 2)
    tracks = fg.track_labels(masks)
    is_repaired = tracks.links[["source", "target"]].isin(tracks.repairs.row.tolist()).any(axis=1)
    assert tracks.links.confidence[is_repaired].max() < 0.99
    assert tracks.links.confidence[~is_repaired].min() > 0.999
    assert tracks.correct(require=tracks.repairs).links.confidence.min() > 0.999


@pytest.mark.parametrize("spacing", [(1, 1), (3, 1, 1)])
def test_most_simulated_errors_are_repaired(spacing):
    extent = (48, 150, 150) if len(spacing) == 3 else (250, 250)
    simulation = fg.simulate.dividing_cells(30, 25, extent, missed=0, false=0, seed=7)
    shape = tuple(np.floor_divide(extent, spacing))
    labels = fg.simulate.render_masks(simulation, shape, 7, spacing).masks
    masks = fg.simulate.corrupt_masks(labels, cut=0.08, spacing=spacing, seed=7).masks

    def count_wrong_masks(movie):
        """Count the true objects that no mask matches with an intersection over union of 0.8."""
        count = 0
        for truth, image in zip(labels, movie, strict=True):
            joint = np.zeros((truth.max() + 1, image.max() + 1))
            np.add.at(joint, (truth, image), 1)
            union = joint.sum(axis=1, keepdims=True) + joint.sum(axis=0) - joint
            is_matched = (joint > 0.8 * union)[:, 1:].any(axis=1)
            count += np.count_nonzero((joint.any(axis=1) & ~is_matched)[1:])
        return count

    corrected = fg.track_labels(masks, spacing=spacing).label_images()
    assert count_wrong_masks(corrected) < count_wrong_masks(masks) / 2


def test_a_cell_that_enters_beside_another_is_not_its_fragment():
    labels, _ = render_cells()
    y, x = np.indices(labels.shape[1:])
    for t, frame in enumerate(labels):
        frame[np.hypot(y - 186, x - 96) < RADIUS] = 17
        frame[np.hypot(y - max(220 - 2 * t, 184), x - 112) < RADIUS] = 18
    tracks = fg.track_labels(labels)
    assert tracks.repairs.empty
    assert_labels_recovered(tracks, labels, labels)


def test_frequent_identical_cuts_are_not_learned_as_divisions():
    labels, centers = render_cells()
    masks, x = labels.copy(), np.arange(labels.shape[-1])
    for index, start, offset in np.ndindex(len(GRID), 2, 3):
        t = 2 + 13 * start + index % 9 + offset
        masks[t][(labels[t] == index + 1) & (x > centers[t, index, 1])] = 50 + index
    assert_labels_recovered(fg.track_labels(masks), masks, labels)


def test_a_mask_is_divided_although_its_rival_is_shared_too():
    labels, _ = render_cells(2)
    first, second = labels.copy(), labels.copy()
    first[10:14][labels[10:14] == 17] = CELL
    second[10:14][labels[10:14] >= 17] = CELL
    tracks = fg.track_labels({"first": first, "second": second})
    assert tracks.divisions.empty
    assert tracks.points.track_id.max() + 1 == labels.max()
    assert tracks.repairs.kind.tolist() == ["shared"] * 4


def test_known_links_keep_the_repairs_that_they_refer_to():
    labels, centers = render_cells(1)
    masks = share_mask(cut_cell(labels, centers, np.s_[4:8], 2), np.s_[15:24])
    tracks = fg.track_labels(masks)
    repeated = fg.track_labels(masks, known_links=tracks.links)
    assert repeated.repairs.equals(tracks.repairs)
    assert (repeated.label_images() == tracks.label_images()).all()


def test_shared_masks_are_not_erased_by_a_format_that_omits_their_cells(tmp_path):
    masks = share_mask(render_cells(1)[0], np.s_[10:13])
    fg.track_labels(masks).save(tmp_path / "tracks.csv")
    with pytest.raises(ValueError, match="does not store the cells"):
        fg.read_tracks(tmp_path / "tracks.csv").relabel(masks)

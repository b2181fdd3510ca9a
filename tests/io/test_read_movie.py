import pickle
import re
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

import flowgraph as fg
from fixtures import get_link_pairs, render_masks
from flowgraph.motility import track_speeds

HYPERSTACK = np.random.default_rng(0).integers(0, 999, (11, 5, 2, 12, 14), np.uint16)  # TZCYX
MOVIE_2D = HYPERSTACK[:, 0, 0]
MOVIE_3D = HYPERSTACK[:, :, 1]

# A writer is a function that creates a movie in a directory and returns the path to open.


def make_tiff_writer(data, **options):
    def write(directory):
        tifffile.imwrite(directory / "m.tif", data, **options)
        return directory / "m.tif"

    return write


def make_hdf5_writer(**arrays):
    def write(directory):
        with h5py.File(directory / "m.h5", "w") as file:
            file.update(arrays)
        return directory / "m.h5"

    return write


def make_sequence_writer(name_template, data, frame_numbers=None):
    def write(directory):
        for number, image in zip(frame_numbers or range(1, 99), data, strict=False):
            path = directory / name_template.format(number)
            if path.suffix == ".tif":
                tifffile.imwrite(path, image)
            else:
                Image.fromarray(image).save(path)
        # The reader must ignore hidden files and other file types.
        (directory / "._t1.tif").touch()
        (directory / "notes.txt").touch()
        return directory

    return write


def write_appended_tiff(directory):
    for frame in MOVIE_2D:
        tifffile.imwrite(directory / "m.tif", frame, append=True)
    return directory / "m.tif"


def make_ome_zarr_writer(zarr_format):
    def write(directory):
        group = zarr.open_group(directory / "m.zarr", mode="w", zarr_format=zarr_format)
        group["0"] = HYPERSTACK.swapaxes(1, 2)
        axis_specs = [
            ("t", "time", "minute"),
            ("c", "channel", None),
            *((name, "space", "micrometer") for name in "zyx"),
        ]
        level = {
            "path": "0",
            "coordinateTransformations": [{"type": "scale", "scale": [3, 1, 2, 0.5, 0.5]}],
        }
        axes = [
            {"name": name, "type": axis_type, "unit": unit} for name, axis_type, unit in axis_specs
        ]
        metadata = {"multiscales": [{"axes": axes, "datasets": [level]}]}
        group.attrs.update(metadata if zarr_format == 2 else {"ome": metadata})
        return directory / "m.zarr"

    return write


IMAGEJ_METADATA = {"axes": "TZCYX", "unit": "um", "spacing": 2, "finterval": 3}
OME_METADATA = {
    "axes": "TZCYX",
    "PhysicalSizeX": 0.5,
    "PhysicalSizeY": 0.5,
    "PhysicalSizeZ": 2,
    "TimeIncrement": 3,
}
CALIBRATED_WRITERS = [
    make_tiff_writer(HYPERSTACK, imagej=True, resolution=(2, 2), metadata=IMAGEJ_METADATA),
    make_tiff_writer(
        HYPERSTACK,
        imagej=True,
        resolution=(2, 2),
        metadata=IMAGEJ_METADATA,
        truncate=True,
        byteorder=">",
    ),
    make_tiff_writer(HYPERSTACK, ome=True, metadata=OME_METADATA, compression="zlib"),
    make_ome_zarr_writer(2),
    make_ome_zarr_writer(3),
]


@pytest.mark.parametrize(
    ("write", "options", "expected"),
    [
        (make_tiff_writer(MOVIE_2D), {}, MOVIE_2D),
        (make_tiff_writer(MOVIE_2D, metadata=None, compression="zlib"), {}, MOVIE_2D),
        (make_tiff_writer(MOVIE_2D, imagej=True, metadata={"axes": "ZYX"}), {}, MOVIE_2D),
        (make_tiff_writer(MOVIE_2D, imagej=True), {"axes": "TYX"}, MOVIE_2D),
        (make_tiff_writer(MOVIE_2D[0]), {}, MOVIE_2D[:1]),
        (make_tiff_writer(MOVIE_3D), {"axes": "tzyx"}, MOVIE_3D),
        (make_tiff_writer(MOVIE_3D), {"axes": "ZTYX"}, MOVIE_3D.swapaxes(0, 1)),
        (
            make_tiff_writer(np.moveaxis(MOVIE_3D[:, :3], 1, -1), photometric="rgb"),
            {"channel": 2},
            MOVIE_3D[:, 2],
        ),
        (write_appended_tiff, {}, MOVIE_2D),
        (make_sequence_writer("t{}.tif", MOVIE_2D), {}, MOVIE_2D),
        (make_sequence_writer("day2_{}.png", MOVIE_2D), {}, MOVIE_2D),
        (make_sequence_writer("t{}.tif", MOVIE_3D), {}, MOVIE_3D),
        (make_hdf5_writer(raw=MOVIE_2D, times=[1, 2]), {}, MOVIE_2D),
        (
            make_hdf5_writer(raw=MOVIE_2D, masks=MOVIE_3D),
            {"dataset": "/masks", "axes": "TZYX"},
            MOVIE_3D,
        ),
        *((write, {"channel": 1}, MOVIE_3D) for write in CALIBRATED_WRITERS),
    ],
)
def test_each_format_gives_the_expected_frames(tmp_path, write, options, expected):
    movie = fg.read_movie(write(tmp_path), **options)
    assert (movie.shape, movie.dtype, len(movie)) == (expected.shape, expected.dtype, len(expected))
    for index in -1, np.s_[1::3], np.s_[:, 2:5], np.s_[0, 1], np.s_[..., 3], [0, 0]:
        np.testing.assert_array_equal(movie[index], expected[index])
    np.testing.assert_array_equal(np.asarray(pickle.loads(pickle.dumps(movie))), expected)


@pytest.mark.parametrize("write", CALIBRATED_WRITERS)
def test_pixel_size_and_frame_interval_are_read(tmp_path, write):
    calibration = fg.read_movie(write(tmp_path), channel=0).calibration
    assert (calibration.spacing, calibration.frame_interval) == ((2, 0.5, 0.5), 3)


def test_calibration_reaches_speeds_and_exports(tmp_path):
    points = fg.simulate.particles(
        8, 12, (90, 90), step=0.01, drift=(0, 2), missed=0, false=0
    ).points
    labels = render_masks(points, (90, 90), 4).astype(np.uint16)
    metadata = {"axes": "TYX", "unit": "um", "finterval": 4}
    path = make_tiff_writer(labels, imagej=True, resolution=(2, 2), metadata=metadata)(tmp_path)
    tracks = fg.track_labels(fg.read_movie(path))
    assert (get_link_pairs(tracks) == get_link_pairs(fg.track_labels(labels))).all()
    assert track_speeds(tracks).speed.median() == pytest.approx(2 * 0.5 / 4, rel=0.05)
    for name in "t.h5", "t.xml", "t.geff":
        tracks.save(tmp_path / name)
        calibration = fg.read_tracks(tmp_path / name).calibration
        assert (calibration.spacing, calibration.frame_interval) == ((0.5, 0.5), 4)


def test_only_the_indexed_frame_is_read(tmp_path):
    path = make_tiff_writer(data := np.zeros((200, 256, 256), np.uint16))(tmp_path)
    fg.read_movie(path)  # exclude imports from the measurement
    tracemalloc.start()
    fg.read_movie(path)[150]
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < data.nbytes / 20


def write_text_file(directory):
    (directory / "notes.txt").touch()
    return directory / "notes.txt"


def write_truncated_tiff(directory):
    path = CALIBRATED_WRITERS[0](directory)
    path.write_bytes(path.read_bytes()[:9000])
    return path


@pytest.mark.parametrize(
    ("write", "options", "message"),
    [
        (make_tiff_writer(MOVIE_3D), {}, "ambiguous: specify them, such as axes='TZYX'"),
        (
            make_tiff_writer(MOVIE_2D, imagej=True),
            {},
            "11 channels: select one with channel=, from 0; if they are",
        ),
        (CALIBRATED_WRITERS[0], {"channel": 2}, "it has 2 channels"),
        (
            make_tiff_writer(MOVIE_2D),
            {"axes": "TZYX"},
            "axes must name each axis of its shape (11, 12, 14)",
        ),
        (make_hdf5_writer(a=MOVIE_2D, b=MOVIE_2D), {}, "['a', 'b']: select one with dataset="),
        (
            make_hdf5_writer(raw=h5py.ExternalLink("other.h5", "raw")),
            {},
            "points into another file",
        ),
        (
            make_sequence_writer("t{}.tif", MOVIE_2D, [1, 2, 4]),
            {},
            "from t2.tif to t4.tif: a frame is missing",
        ),
        (make_sequence_writer("t{0}_z{0}.tif", MOVIE_2D), {}, "select one movie with a pattern"),
        (make_sequence_writer("t{}.tif", []), {}, "it has no files that end in"),
        (write_text_file, {}, "it is not TIFF or HDF5"),
        (write_truncated_tiff, {"channel": 0}, "cannot read"),
    ],
)
def test_errors_name_their_cause(tmp_path, write, options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        np.asarray(fg.read_movie(write(tmp_path), **options))


def test_a_pattern_selects_one_movie_in_a_directory(tmp_path):
    make_sequence_writer("t{}_c1.tif", MOVIE_2D)(tmp_path)
    make_sequence_writer("t{}_c2.tif", MOVIE_2D + 1)(tmp_path)
    np.testing.assert_array_equal(fg.read_movie(tmp_path / "t*_c2.tif"), MOVIE_2D + 1)


def test_a_missing_dependency_names_its_extra(tmp_path, monkeypatch):
    path = make_ome_zarr_writer(3)(tmp_path)
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(ImportError, match=re.escape("with the extra [zarr]")):
        fg.read_movie(path)


def count_incorrect_reads(movie, expected, read_count=300):
    frames = np.arange(read_count) % len(expected)
    return sum(not np.array_equal(movie[frame], expected[frame]) for frame in frames)


def write_multifile_ome_tiff(directory):
    tiff_data_elements = "".join(
        f'<TiffData FirstT="{frame}" PlaneCount="1">'
        f'<UUID FileName="{frame}.ome.tif">urn:uuid:{frame}</UUID></TiffData>'
        for frame in (0, 1)
    )
    for frame in 0, 1:
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{frame}"><Image>'
            '<Pixels DimensionOrder="XYZCT" Type="uint16" SizeX="14" SizeY="12" SizeZ="1" '
            f'SizeC="1" SizeT="2">{tiff_data_elements}</Pixels></Image></OME>'
        )
        path = directory / f"{frame}.ome.tif"
        tifffile.imwrite(path, MOVIE_2D[frame], description=xml, metadata=None)
    return directory / "0.ome.tif"


@pytest.mark.parametrize(
    "write",
    [
        make_tiff_writer(MOVIE_2D[:2]),
        make_tiff_writer(MOVIE_2D[:2], compression="zlib"),
        write_multifile_ome_tiff,
    ],
)
def test_reads_are_thread_safe(write, tmp_path):
    movie = fg.read_movie(write(tmp_path))
    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(count_incorrect_reads, [movie] * 4, [MOVIE_2D[:2]] * 4))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
def test_a_forked_process_and_its_parent_read_independently(tmp_path):
    script = f"""
import os, numpy as np, flowgraph as fg
movie = fg.read_movie({str(make_tiff_writer(MOVIE_2D)(tmp_path))!r})
data, is_parent = np.asarray(movie), os.fork()
assert all(np.array_equal(movie[t % 11], data[t % 11]) for t in range(3000))
assert not is_parent or os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_parallel_reads_through_dask_do_not_deadlock(tmp_path):
    script = f"""
import dask.array, flowgraph as fg, flowgraph.io.movies.lazy_array as lazy_array
lazy_array.PIXELS_PER_TASK = 1  # read each plane in a thread of its own
movie = fg.read_movie({str(make_tiff_writer(MOVIE_3D // 990)(tmp_path))!r}, axes="TZYX")
fg.track_labels(dask.array.from_array(movie, chunks=(1, -1, -1, -1)))
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=200)


@pytest.mark.parametrize(
    "index",
    [
        np.s_[[1, 2], [3, 4]], np.s_[0, :, [1, 2]], np.s_[[3, 1, 3], [0, 1, 2], [5, 6, 7]],
        np.s_[::-2, :, [1, 2]], np.s_[1:9:3], np.s_[[[1], [2]]], np.s_[4:2], (), MOVIE_2D > 900,
    ],
)  # fmt: skip
def test_indexing_matches_numpy(index, tmp_path):
    movie = fg.read_movie(make_tiff_writer(MOVIE_2D)(tmp_path))
    np.testing.assert_array_equal(movie[index], MOVIE_2D[index], strict=True)


def test_a_frame_range_scales_the_frame_interval(tmp_path):
    path = make_tiff_writer(MOVIE_2D, imagej=True, metadata={"axes": "TYX", "finterval": 3})(
        tmp_path
    )
    movie = fg.read_movie(path, frames=slice(2, 9, 2))
    np.testing.assert_array_equal(movie, MOVIE_2D[2:9:2], strict=True)
    np.testing.assert_array_equal([*movie, movie[-1]], MOVIE_2D[[2, 4, 6, 8, 8]])
    assert movie.calibration.frame_interval == 6
    with pytest.raises(ValueError, match="select at least one of its 11 frames"):
        fg.read_movie(path, frames=slice(20, 30))


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_appended_volumes_form_a_movie(compression, tmp_path):
    for volume in MOVIE_3D:
        tifffile.imwrite(tmp_path / "m.tif", volume, append=True, compression=compression)
    np.testing.assert_array_equal(fg.read_movie(tmp_path / "m.tif", axes="TZYX"), MOVIE_3D)

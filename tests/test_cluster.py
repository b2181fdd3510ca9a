"""Tracking and solving on a local Dask cluster."""

import os
import signal
import time

import dask.array as da
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from distributed import Client, LocalCluster, get_worker

import flowgraph as fg
from fixtures import get_link_pairs, render_masks
from flowgraph.cli import main
from graphs import add_merges_and_constraints, build_random_graph
from oracles import assert_optimal

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.xdist_group("cluster")]
SIMULATION = fg.simulate.dividing_cells(20, 50, (160, 160), step=3, seed=3)
LABELS = render_masks(SIMULATION.points, (160, 160), 5)


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def assert_same_tracks(cluster_tracks, local_tracks):
    assert cluster_tracks.solution.status == "optimal"
    assert cluster_tracks.solution.objective == pytest.approx(
        local_tracks.solution.objective, abs=1e-6
    )
    assert (get_link_pairs(cluster_tracks) == get_link_pairs(local_tracks)).all()


def test_time_windows_reach_the_local_optimum(client):
    for seed in range(12):
        graph = build_random_graph(seed, frames=60, width=5, splits=seed % 3 > 0)
        graph = add_merges_and_constraints(graph, seed, required=0) if seed % 2 else graph
        solution = fg.solve(graph, client=client)
        assert "windows" in solution.seconds
        assert_optimal(solution, fg.solve(graph).objective)
    grid = fg.grid_graph(np.random.default_rng(0).normal(-1, 2, (40, 6, 6)), border=-1)
    assert_optimal(fg.solve(grid, client=client), fg.solve(grid).objective)


def test_each_tracker_matches_its_local_result(client, tmp_path):
    cells = fg.simulate.cell_movie(frames=10, shape=(128, 128), cells=6).images
    tifffile.imwrite(tmp_path / "tips.tif", fg.simulate.filament_movie(12).images)
    for track, data in (
        (fg.track_points, SIMULATION.points),
        (fg.track_labels, LABELS),
        (fg.track_cells, da.from_array(cells, (1, -1, -1))),
        (fg.track_tips, fg.read_movie(tmp_path / "tips.tif")),
    ):
        assert_same_tracks(track(data, client=client), track(data))


def test_cli_accepts_scheduler_address(client, tmp_path):
    tifffile.imwrite(masks_path := tmp_path / "masks.tif", LABELS)
    arguments = [
        "link",
        str(masks_path),
        "-o",
        str(tmp_path / "t.h5"),
        "--scheduler",
        client.scheduler.address,
    ]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert "windows" in fg.read_tracks(tmp_path / "t.h5").solution.seconds


def test_tracking_recovers_from_worker_failure(client, tmp_path):
    marker_path = tmp_path / "killed_worker_address"

    def kill_worker_once(frame, block_id):
        if block_id[0] == 30 and not marker_path.exists():
            marker_path.write_text(get_worker().address)
            os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
            time.sleep(9)  # do not return a result before the signal is delivered
        return frame

    movie = da.from_array(LABELS, (1, -1, -1)).map_blocks(kill_worker_once, dtype=LABELS.dtype)
    assert_same_tracks(fg.track_labels(movie, client=client), fg.track_labels(LABELS))
    assert marker_path.read_text() not in client.nthreads()

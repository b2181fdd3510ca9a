"""Import layers, lazy loading, public signatures and the cache of compiled kernels."""

import ast
import inspect
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import flowgraph as fg

PACKAGE = Path(fg.__file__).parent
# From the lowest layer to the highest. A package imports only itself and lower layers.
LAYERS = [
    {"_utils"},
    {"units", "graph"},
    {"solver", "tables"},
    {"inference", "images"},
    {"segmentation", "association", "metrics", "motility", "simulate"},
    {"io"},
    {"cells", "tips"},
    {"corrections", "plots"},
    {"providers"},
    {"_refit"},
    {"tracks"},
    {"_record"},
    {"tracking"},
    {"cli", "__init__"},
]
KERNEL_SCRIPT = """
import flowgraph as fg
from flowgraph.solver.decomposition import min_cost_flow
status = fg.solve(fg.grid_graph([[[1.0]]])).status
kernels = [value.stats for value in vars(min_cost_flow).values() if hasattr(value, "py_func")]
"""


def list_imports():
    """Return (package, imported module) for every import statement in flowgraph."""
    pairs = set()
    for path in PACKAGE.rglob("*.py"):
        package = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                pairs |= {(package, alias.name) for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import, which is not checked"
                pairs.add((package, node.module))
    return pairs


def find_importers(*prefixes):
    """Return the packages that import a module whose name starts with one of `prefixes`."""
    return {package for package, module in list_imports() if module.startswith(prefixes)}


def test_packages_import_only_lower_layers():
    layer = {package: index for index, packages in enumerate(LAYERS) for package in packages}
    for package, module in list_imports():
        if module.startswith("flowgraph.") and (imported := module.split(".")[1]) != package:
            assert layer[imported] < layer[package], (package, module)


def test_the_solver_is_isolated():
    assert find_importers("pyomo", "highspy") == {"solver"}
    assert find_importers("flowgraph.solver") == {"solver", "_refit", "tracks", "tracking"}
    assert not find_importers("pandas", "skimage", "sklearn", "tifffile") & {"solver", "graph"}


@pytest.mark.parametrize(
    ("tracker", "provider"),
    [("points", "Points"), ("labels", "Labels"), ("cells", "Cell"), ("tips", "Tip")],
)
def test_provider_and_tracker_defaults_are_equal(tracker, provider):
    expected = inspect.signature(getattr(fg, f"track_{tracker}")).parameters
    actual = inspect.signature(getattr(fg, f"{provider}Provider")).parameters
    for name, parameter in actual.items():
        assert parameter.default == expected[name].default, name


@pytest.mark.parametrize(
    ("code", "deferred_modules"),
    [
        ("", {"numpy", "numba", "pandas", "scipy", "pyomo"}),
        ("fg.solve(fg.grid_graph([[[1.0]]]))", {"pandas", "pyomo", "highspy", "networkx"}),
    ],
)
def test_heavy_libraries_load_when_first_needed(code, deferred_modules):
    script = f"import sys, flowgraph as fg\n{code}\nprint(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not deferred_modules & set(loaded)


def test_kernels_are_cached_between_runs():
    script = KERNEL_SCRIPT + "print(any(kernel.cache_hits for kernel in kernels))"
    command = [sys.executable, "-c", script]
    subprocess.check_output(command)  # populates the cache
    assert subprocess.check_output(command, text=True).strip() == "True"


def test_every_public_name_loads():
    assert all(getattr(fg, name) for name in fg.__all__)


def test_tracking_runs_without_a_writable_cache_directory(tmp_path):
    # Permissions do not stop root, so every cache directory is blocked by a regular file instead.
    package = shutil.copytree(PACKAGE, tmp_path / "flowgraph", ignore=lambda *_: ["__pycache__"])
    for module in package.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    home = tmp_path / "home"
    home.touch()
    blocked = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(home))
    script = KERNEL_SCRIPT + "print(status, *{kernel.cache_path for kernel in kernels})"
    output = subprocess.check_output(
        [sys.executable, "-c", script], text=True, cwd=tmp_path, env=os.environ | blocked
    )
    assert output.split() == ["optimal", "None"]

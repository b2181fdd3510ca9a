"""The examples in the manual, the notebooks and the docstrings run."""

import doctest
import importlib
import json
import re
from pathlib import Path

import matplotlib
import pytest

import flowgraph as fg

ROOT = Path(__file__).parent.parent
PACKAGE = Path(fg.__file__).parent
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("notebooks/*.ipynb"))]
MODULES_WITH_DOCTESTS = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


def extract_examples(page):
    """Return the Python blocks of a Markdown page, or the code cells of a notebook."""
    text = page.read_text("utf-8")
    if page.suffix == ".md":
        return re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    cells = json.loads(text)["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


@pytest.fixture(autouse=True)
def isolate_output(tmp_path, monkeypatch):
    """Write files to a temporary directory, and draw figures without a display."""
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")


@pytest.mark.parametrize("page", list(filter(extract_examples, PAGES)), ids=lambda page: page.name)
def test_page_examples_run_in_order(page):
    exec("\n".join(extract_examples(page)), {})


@pytest.mark.parametrize("module_name", MODULES_WITH_DOCTESTS)
def test_docstring_examples_give_the_documented_output(module_name):
    module = importlib.import_module(module_name)
    results = doctest.testmod(module, verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert results.attempted > 0
    assert results.failed == 0


def test_ci_runs_the_test_command_of_the_readme():
    (command,) = re.findall(r"^python3 .*pytest.*$", README.read_text("utf-8"), re.MULTILINE)
    assert command in (ROOT / ".ci" / "run").read_text().splitlines()

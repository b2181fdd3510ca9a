"""Rerun the benchmarks, and update the tables of docs/benchmarks.md and the figures in docs/.

The output of each part replaces the text between `<!-- SCRIPT.py PART -->` and `<!-- end -->`.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from common import add_data_options

BENCHMARK_DIRECTORY = Path(__file__).parent
PAGE_PATH = BENCHMARK_DIRECTORY.parent / "docs" / "benchmarks.md"
START_MARKER_PATTERN = r"<!-- (\w+)\.py (\w+) -->"
END_MARKER = "<!-- end -->"


def run_part(script, part, arguments):
    """Return the output of one part as Markdown, followed by its command and environment."""
    command = [
        sys.executable,
        BENCHMARK_DIRECTORY / f"{script}.py",
        part,
        f"--reference={arguments.reference}",
        f"--data={arguments.data}",
        f"--figures={PAGE_PATH.parent}",
    ]
    environment, tables = subprocess.check_output(command, text=True).split("\n", 1)
    return f"{tables.strip()}\n\n`python benchmarks/{script}.py {part}`: {environment}\n"


def replace_section(start_marker, text):
    """Replace the page's text between `start_marker` and the next `END_MARKER`."""
    page = PAGE_PATH.read_text("utf-8")
    start = page.index(start_marker) + len(start_marker)
    end = page.index(END_MARKER, start)
    PAGE_PATH.write_text(f"{page[:start]}\n\n{text}\n{page[end:]}", "utf-8")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "filters",
        nargs="*",
        metavar="FILTER",
        help="a script, a part or both, as in linking, speed or linking.speed (default: all)",
    )
    add_data_options(parser, required=True)
    arguments = parser.parse_args()
    for marker in re.finditer(START_MARKER_PATTERN, PAGE_PATH.read_text("utf-8")):
        script, part = marker.groups()
        if not arguments.filters or {script, part, f"{script}.{part}"} & set(arguments.filters):
            text = run_part(script, part, arguments)
            print(text, flush=True)
            replace_section(marker.group(), text)


if __name__ == "__main__":
    main()

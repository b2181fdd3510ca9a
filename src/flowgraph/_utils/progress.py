"""Progress bars, which are displayed only in a terminal or a notebook."""

import sys
from collections.abc import Iterable

DELAY_SECONDS = 1.0  # a loop that finishes sooner displays no progress bar


def show_progress[Item](
    items: Iterable[Item], description: str, total: int | None, unit: str
) -> Iterable[Item]:
    """Wrap `items` in a progress bar on stderr. `total` is None if the item count is unknown."""
    is_interactive = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
    if not is_interactive:
        return items
    from tqdm import tqdm

    # `iter` hides the length of `items`, which tqdm would substitute for a `total` of None.
    return tqdm(iter(items), description, total, leave=False, unit=f" {unit}", delay=DELAY_SECONDS)

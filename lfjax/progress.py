"""Progress bars with the time left, on standard error."""

import logging
import sys

from tqdm import tqdm


def progress_bar(description: str, total: int, unit: str, initial: int = 0) -> tqdm:
    """A bar that shows only if the work lasts, and redraws seldom where it goes to a log file."""
    seconds = 1 if sys.stderr.isatty() else 20
    return tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        initial=initial,
        delay=seconds,
        mininterval=seconds,
        maxinterval=60,
        miniters=1,
        smoothing=0.02,
        leave=False,
        disable=not logging.getLogger("lfjax").isEnabledFor(logging.INFO),
    )

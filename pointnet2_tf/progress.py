"""Progress bars, on standard error."""

import sys
from typing import Any

from tqdm import tqdm

_IN_A_LOG = {"mininterval": 30, "maxinterval": 60, "delay": 30, "leave": True, "bar_format": "{l_bar}{r_bar}\n"}


def bar(iterable: Any = None, **options: Any) -> tqdm:
    """A bar with the time left. In a log file it is a line now and then, and nothing for a short job."""
    options = {"dynamic_ncols": True, "leave": False, **options} if sys.stderr.isatty() else options | _IN_A_LOG
    return tqdm(iterable, smoothing=0.05, **options)

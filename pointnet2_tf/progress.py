"""Progress bars, on standard error."""

import sys
from typing import Any

from tqdm import tqdm


def bar(iterable: Any = None, **options: Any) -> tqdm:
    """A bar with the time left. In a log file it is drawn seldom, and not at all for a short job."""
    pace = {"leave": False} if sys.stderr.isatty() else {"mininterval": 30, "maxinterval": 60, "delay": 30}
    return tqdm(iterable, dynamic_ncols=True, smoothing=0.05, **pace | options)

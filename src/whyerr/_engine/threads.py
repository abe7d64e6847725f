"""One thread for the native libraries."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

# Thread limits, global seeds and warning filters belong to the process, so its threads take turns.
TURN = threading.RLock()


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums then run in the same order anywhere. Many small products are faster too, since NumPy's and SciPy's idle
    threads spin against each other.
    """
    with TURN, _thread_pools(len(sys.modules)).limit(limits=1):
        yield


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding the native libraries costs more than a small fit, so it is done again only after new imports."""
    return ThreadpoolController()

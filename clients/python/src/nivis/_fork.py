"""Tells a process from its forked children.

Python's at-fork hooks are of no use here, since a server that forks from C does not run them.
"""

from __future__ import annotations

import mmap
import os
import sys
from typing import Protocol

MADV_WIPEONFORK = 18


class Mark(Protocol):
    """`mark[0]` is true only in the process that made the mark."""

    def __getitem__(self, index: int, /) -> int: ...


class PidMark:
    def __init__(self) -> None:
        self.pid = os.getpid()

    def __getitem__(self, index: int, /) -> int:
        return os.getpid() == self.pid


def new_mark() -> Mark:
    """Prefers a page that the kernel zeroes in a child: it costs no system call to read."""
    if sys.platform == "linux":
        page = mmap.mmap(-1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
        # Some emulators accept any advice, and follow none.
        if _accepts(page, MADV_WIPEONFORK) and not _accepts(page, -1):
            page[0] = 1
            return page
    return PidMark()


def _accepts(page: mmap.mmap, advice: int) -> bool:
    try:
        page.madvise(advice)
    except OSError:
        return False
    return True

"""Temporary folders for unix sockets."""

import tempfile
from pathlib import Path

_LONGEST_PARENT = 64  # a socket's whole path must be under 104 bytes


def private_folder() -> Path:
    """A new folder that only this user can enter."""
    parent = tempfile.gettempdir()
    is_short = len(parent.encode()) <= _LONGEST_PARENT
    return Path(tempfile.mkdtemp(prefix="mdpserve-", dir=parent if is_short else "/tmp"))

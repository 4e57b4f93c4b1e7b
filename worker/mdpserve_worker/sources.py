"""Fingerprints of our own source, which key the compiled kernels and the cached results."""

import hashlib
import re
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent
_IMPORT = re.compile(r"^from mdpserve_worker([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _imported_by(file: Path) -> frozenset[Path]:
    found = set()
    for module, names in _IMPORT.findall(file.read_text("utf-8")):
        path = PACKAGE.joinpath(*module.split("."))
        found |= {path.with_suffix(".py"), *(path / f"{n}.py" for n in re.findall(r"\w+", names))}
    return frozenset(path for path in found if path.is_file())


@cache
def fingerprint(file: Path) -> str:
    """A hash of this file and of every file in the package that it imports, however indirectly."""
    files, pending = {file}, [file]
    while pending:
        new = _imported_by(pending.pop()) - files
        files |= new
        pending += new
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(files))).hexdigest()[:16]


@cache
def engine_version() -> str:
    """Changes whenever the code that makes results does."""
    return fingerprint(PACKAGE / "running" / "tasks.py")

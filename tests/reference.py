"""The published models and the traps in tests/cases."""

import json
from pathlib import Path

CASES = Path(__file__).parent / "cases"
CASE_NAMES = sorted(path.name for path in CASES.iterdir() if path.is_dir())
TRAPS = json.loads((CASES / "traps.json").read_text())


def model_file(name):
    return CASES / name / "model.csv"


def expected(name):
    return json.loads((CASES / name / "expected.json").read_text())

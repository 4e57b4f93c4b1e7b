"""The other solvers, which run in a Python environment of their own.

Each peer is a module here with three functions:

- `settings(problem)` lists the settings worth trying, likeliest first; none if it lacks the
  criterion. A setting's `tolerance` starts at the loosest that could be accurate enough.
- `load(problem)` builds the peer's own form of the model.
- `solve(problem, model, setting, stopwatch)` returns the answer, holding the stopwatch only while
  the peer solves.
"""

from typing import Any

Setting = dict[str, Any]

PEERS = ("quantecon", "mdpsolver", "mdplib", "pymdptoolbox")

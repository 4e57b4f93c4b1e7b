"""The `mdpserve` command. To start fast, it imports polars, rich and matplotlib only on use."""

import click

from mdpserve.cli.exits import Program
from mdpserve.cli.files import check, example
from mdpserve.cli.jobs import jobs
from mdpserve.cli.policies import policies
from mdpserve.cli.server import info
from mdpserve.cli.tasks import evaluate, learn, simulate, solve

__all__ = ["main"]


@click.group(
    "mdpserve",
    cls=Program,
    commands=[solve, evaluate, learn, simulate, check, example, jobs, policies, info],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="mdpserve")
def main() -> None:
    """Solve and learn finite Markov decision processes.

    \b
      mdpserve example grid_world --output grid.csv
      mdpserve solve grid.csv --discount 1

    Exit codes: 0 done, 1 failed, 2 bad input, 3 server unreachable, 4 stopped short, 5 refused by
    the server, 130 interrupted.
    """

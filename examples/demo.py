"""Solve the 4x3 world of Russell and Norvig through the whole stack."""

import mdpserve as ms
from mdpserve.views.terminal import grid_text
from mdpserve.views.verdicts import verdict

WORLD = """
. . . +1
. # . -1
S . . .
"""

model = ms.examples.grid_world(WORLD, slip=0.2, living_reward=-0.04)

with ms.local() as client:  # a gRPC server, Redis and a Celery worker, until the block ends
    solution = client.solve(model, discount=1)

print("The 4x3 world: each square's best move, and its utility.\n")
print(grid_text(solution), "", *verdict(solution), sep="\n")

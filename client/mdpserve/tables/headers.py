"""Working out from a table's header which column holds what."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from mdpserve.errors import InvalidInput
from mdpserve.labels import composed, shown
from mdpserve.validation.faults import invalid

Choices: TypeAlias = Mapping[str, str | Sequence[str] | None]
"""The caller's own names: for a role, a column, several columns, or None for "there is none"."""

# Other names for each role, as `plain` spells them.
ALIASES = {
    "state": "s from fromstate statefrom idstatefrom currentstate source obs observation "
    "observations",
    "action": "a idaction",
    "next_state": "sprime sp s2 snext nexts next to tostate stateto idstateto newstate statenext "
    "stateprime successor nextobs nextobservation nextobservations",
    "probability": "p prob probabilities chance transitionprobability transitionprob",
    "reward": "r",
    "terminated": "terminal terminals isterminal terminations termination terminate isterminated",
    "done": "isdone episodedone finished isfinished",
    "truncated": "timeout timeouts istruncated truncations",
    "episode": "episodeid ep episodeindex episodenumber trajectory trajectoryid trial",
    "order": "step t timestep stepindex stepnumber stepid timestamp ts datetime date time "
    "period week",
}
MODEL_ROLES = ("state", "action", "next_state", "probability", "reward", "terminated", "done")
LOG_ROLES = tuple(role for role in ALIASES if role != "probability")
MAY_SPAN = ("state", "action", "next_state", "episode", "order")


def plain(name: str) -> str:
    """A column's name without its case, spaces, punctuation or bracketed unit."""
    name = re.sub(r"(?<=\S)\s*[(\[][^()\[\]]*[)\]]\s*$", "", composed(name).casefold())
    return re.sub(r"[\W_]", "", re.sub(r"(?<=\w)['’′]\s*$", "prime", name.strip()))


def _own_names(role: str) -> list[str]:
    return [plain(role), plain(role) + "s"]


def _as_list(choice: str | Sequence[str] | None) -> list[str]:
    if isinstance(choice, list | tuple):
        return list(map(str, choice))
    return [] if choice is None else [str(choice)]


def known_names(choices: Choices) -> set[str]:
    """The plain names by which a row can be told to be the header."""
    usual = {name for role in ALIASES for name in _own_names(role) + ALIASES[role].split()}
    return usual | {plain(name) for choice in choices.values() for name in _as_list(choice)}


def listed(names: Iterable[str]) -> str:
    return shown(", ".join(f"'{name}'" for name in names), limit=300)


@dataclass(frozen=True)
class Header:
    """The positions of the columns that play each role."""

    names: Sequence[str]
    choices: Choices
    positions: dict[str, list[int]]

    def __contains__(self, role: str) -> bool:
        return role in self.positions

    @property
    def unused(self) -> dict[int, str]:
        """The columns that play no role, by position, apart from a data frame's index."""
        used = {position for positions in self.positions.values() for position in positions}
        return {
            position: name
            for position, name in enumerate(self.names)
            if position not in used and not re.fullmatch(r"(unnamed\d+|index)?", plain(name))
        }

    def require(self, *roles: str) -> None:
        for role in roles:
            if role not in self:
                raise self.missing(role)

    def missing(self, role: str) -> InvalidInput:
        advice = f"rename a column, or name the one to use as {role}"
        if role == "reward" and any(plain(name) in ("cost", "costs") for name in self.names):
            advice = "to use the costs, name their column as reward and minimize"
        if role == "probability":
            advice += ", or give probability=None if every outcome is certain"
        return invalid(role, f"there is no {role} column among {listed(self.names)}; {advice}")


def match_header(names: Sequence[str], roles: Sequence[str], choices: Choices) -> Header:
    """Give each role the columns chosen for it, or else the one with a usual name."""
    for role in choices:
        if role not in roles:
            known = ", ".join(roles)
            raise invalid("columns", f"'{shown(role)}' is not a column's role here; use {known}")
    positions = {
        role: [_chosen(names, role, name) for name in _as_list(choice)]
        for role, choice in choices.items()
    }
    for role, found in positions.items():
        if len(found) > 1 and role not in MAY_SPAN:
            raise invalid(role, f"{role} must be a single column")
    taken = {position for found in positions.values() for position in found}
    free = {i: plain(name) for i, name in enumerate(names) if i not in taken}
    if "next_state" not in positions and (twins := _next_twins(names, positions, free)):
        positions["next_state"] = twins
    for role in roles:
        if role not in positions:
            positions[role] = _usual(names, role, free)
    return Header(names, choices, {role: found for role, found in positions.items() if found})


def _chosen(names: Sequence[str], role: str, wanted: str) -> int:
    found = [i for i, name in enumerate(names) if name == wanted] or [
        i for i, name in enumerate(names) if plain(name) == plain(wanted)
    ]
    if len(found) != 1:
        problem = "several columns are" if found else "no column is"
        raise invalid(role, f"{problem} named '{shown(wanted)}' among {listed(names)}")
    return found[0]


def _next_twins(
    names: Sequence[str], positions: Mapping[str, list[int]], free: Mapping[int, str]
) -> list[int]:
    """For a state in columns `x` and `y`, the columns `next_x` and `next_y`, if all are there."""
    twins = []
    for position in positions.get("state", ()):
        name = plain(names[position])
        found = [i for i, other in free.items() if other in (f"next{name}", f"{name}next")]
        if len(found) != 1:
            return []
        twins += found
    return twins


def _usual(names: Sequence[str], role: str, free: Mapping[int, str]) -> list[int]:
    others = ALIASES[role].split()
    # Logs often have both a step and a time, and either will do.
    ranks = [[name] for name in others] if role == "order" else [others]
    for spellings in [_own_names(role), *ranks]:
        found = [position for position, name in free.items() if name in spellings]
        if len(found) > 1:
            rivals = " and ".join(f"{i + 1} ('{shown(names[i])}')" for i in found[:2])
            raise invalid(role, f"columns {rivals} could each be the {role}; rename or name one")
        if found:
            return found
    return []


def holds_log(names: Sequence[str], choices: Choices) -> bool:
    """Whether a table is a log rather than a model. A log may record an action's probability."""
    header = match_header(names, tuple(ALIASES), choices)
    if "episode" in header or "episode" in choices or "truncated" in header:
        return True
    if "probability" in header or "probability" in choices:
        return "next_state" not in header and "order" in header
    if "next_state" in header and header.unused and "order" not in header:
        raise invalid(
            "columns",
            f"the columns {listed(names)} have neither a model's probability nor a log's episode; "
            "name the column to use as one of them",
        )
    return True


def may_hold_log(names: Sequence[str], choices: Choices) -> bool:
    """Whether a table that passes for a model also has a column that is usual in logs."""
    header = match_header(names, tuple(ALIASES), choices)
    return any(role in header for role in ("order", "terminated", "done"))

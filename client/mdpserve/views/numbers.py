"""Numbers for people to read."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, Context


def aligned(values: Sequence[float], max_decimals: int = 6) -> list[str]:
    """With the same decimals, enough to give the largest six digits. NaN is left blank."""
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0)
    decimals = min(max(5 - math.floor(math.log10(largest or 1)), 2), max_decimals)
    return [_fixed(value, decimals) for value in values]


def _fixed(value: float, decimals: int) -> str:
    if math.isnan(value):
        return ""
    if value == 0 or 10.0 ** (1 - decimals) <= abs(value) < 1e12:
        return f"{value + 0.0:.{decimals}f}"  # adding zero drops the sign of -0.0
    return f"{value:.4g}"


def rounded_up(bound: float) -> str:
    """Two digits of a bound, which is still true as shown."""
    return f"{float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(str(bound))):g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

"""Labels that are legal side by side, but are probably one label typed in two ways."""

import re
import unicodedata
from collections.abc import Iterator

from mdpserve.labels import Labels

_GROUPED_NUMBER = re.compile(r"-?[1-9][0-9]{0,2}([, ][0-9]{3})+")


def lookalikes(labels: Labels) -> Iterator[tuple[int, int]]:
    """Pairs of indices: `low` with `LOW` or `low.`, and `1200` with `1,200` or `1200.0`."""
    seen: dict[str, int] = {}
    for index, text in enumerate(labels.texts or ()):
        first = seen.setdefault(_essence(text), index)
        if first != index:
            yield first, index


def _essence(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).strip() or text
    if text[-1].isdigit():
        if _GROUPED_NUMBER.fullmatch(text):
            return re.sub("[, ]", "", text)
        if text.endswith(".0") and text[:-2].lstrip("-").isdigit():
            return text[:-2]
    # In codes and boards such as `A`, `AaBb` or `xO..x.`, case and dots carry meaning.
    word = text.removesuffix(".")
    is_word = sum(map(str.isalpha, word)) >= 2 and "." not in word and word[-1].isalnum()
    if is_word and (word.isupper() or word.istitle() or word[1:].islower()):
        return word.casefold()
    return text

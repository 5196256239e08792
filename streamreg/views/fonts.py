"""Names in any script, where matplotlib has to draw the letters itself."""

from contextlib import suppress
from functools import cache

from anyascii import anyascii
from matplotlib import font_manager, rcParams


@cache
def _letters(path: str) -> frozenset[int]:
    with suppress(OSError, RuntimeError):
        return frozenset(font_manager.get_font(path).get_charmap())
    return frozenset()


@cache
def _family_with(letter: str) -> str | None:
    """An installed font that has a letter."""
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name):
        upright = font.style == "normal" and font.weight in (400, "normal")
        # matplotlib's own last resort has a box for every letter.
        if upright and "Last Resort" not in font.name and ord(letter) in _letters(font.fname):
            return font.name
    return None


def legible(text: str) -> tuple[str, list[str]]:
    """The text, in Latin letters where no font has its own; and the fonts to draw it with."""
    usual = _letters(font_manager.findfont(font_manager.FontProperties()))
    families = list(rcParams["font.family"])
    for letter in dict.fromkeys(text):
        if ord(letter) in usual or letter == "\n":
            continue
        if family := _family_with(letter):
            families.append(family)
        else:
            text = text.replace(letter, anyascii(letter).strip() or "?")
    return text, list(dict.fromkeys(families))

"""What is looked for: a pattern for text, and a sieve for stored JSON that has not been decoded."""

from __future__ import annotations

import re

from zcode_toolkit.base.errors import UsageError

_ESCAPED_IN_JSON = re.compile(r'["\\/\x00-\x1f\x7f\ud800-\udfff]')
_LONGEST_PIECE = 24  # Characters. More would not make the sieve finer.
_MOST_PIECES = 3
_RARE_CASES = {"σ": "ς", "ß": "ẞ", "μ": "µ"}  # Forms that neither `lower` nor `upper` leads to.  # noqa: RUF001


class Query:
    def __init__(self, text: str, is_regex: bool = False) -> None:
        try:
            self.pattern = re.compile(text if is_regex else r"\s+".join(map(re.escape, text.split())), re.I | re.M)
        except (re.error, RecursionError, OverflowError) as error:
            raise UsageError(f"that is not a regular expression ({error}); without --regex it is plain text") from None
        literals = _literals_of(text) if is_regex else text.split()
        pieces = [piece for literal in literals for piece in _ESCAPED_IN_JSON.split(literal) if piece]
        longest = sorted(pieces, key=len, reverse=True)[:_MOST_PIECES]
        self._pieces = [_Piece(piece[:_LONGEST_PIECE]) for piece in longest]

    def sieve(self, stored: bytes) -> bool:
        lowered = stored.lower()  # Only its ASCII letters.
        return all(piece.is_in(lowered) for piece in self._pieces)


class _Piece:
    """Text that every match holds, and that JSON need not escape. A writer may still spell é as \\u00e9."""

    def __init__(self, text: str) -> None:
        cases = [_cases(character) for character in text]
        is_caseless = all(len(forms) == 1 for forms in cases)
        self._literal = b"".join(forms[0].encode() for forms in cases) if is_caseless else None
        self._is_ascii = text.isascii()
        self._raw = _either([[re.escape(form.encode()) for form in forms] for forms in cases])
        self._escaped = _either([[spelling for form in forms for spelling in _spellings(form)] for forms in cases])

    def is_in(self, lowered: bytes) -> bool:
        if self._literal is None and self._raw.search(lowered):
            return True
        if self._literal is not None and self._literal in lowered:
            return True
        return not self._is_ascii and b"\\u" in lowered and self._escaped.search(lowered) is not None


def _cases(character: str) -> list[str]:
    """As they stand in bytes whose ASCII letters have been lowered."""
    if character.isascii():
        return [character.lower()]
    forms = {character, character.lower()[0], character.upper(), character.title(), character.upper().lower()}
    forms.update(_RARE_CASES.get(character.lower(), ""))
    return sorted({form.lower() if form.isascii() else form for form in forms if len(form) == 1})


def _spellings(character: str) -> list[bytes]:
    """Raw, or escaped. Arguments are JSON inside JSON, which doubles the backslash."""
    if character.isascii():
        return [re.escape(character.encode())]
    units = re.findall(b"....", character.encode("utf-16-be").hex().encode())
    return [re.escape(character.encode()), b"".join(rb"\\\\?u" + unit for unit in units)]


def _either(choices: list[list[bytes]]) -> re.Pattern[bytes]:
    return re.compile(b"".join(b"(?:" + b"|".join(forms) + b")" for forms in choices))


def _literals_of(pattern: str) -> list[str]:
    """Runs of plain characters that every match must hold: `foo\\d+bars?` has "foo" and "bar". If in doubt, none."""
    if re.search(r"[|(]|\\[xuUN0-9]|\[\^?\]", pattern):
        return []
    plain = re.sub(r"\\.|\[(?:\\.|[^\]])*\]", ".", pattern, flags=re.S)
    without_optional = re.sub(r".(?:[?*]|\{[^}]*\})", ".", plain, flags=re.S)
    return re.split(r"[.^$+?*{}\[\]]", without_optional)

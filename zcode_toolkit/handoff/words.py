"""Telling a person's own words from what they pasted, and words that say something from routine."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from zcode_toolkit.handoff.constraints import BULLET, PASTED, SENTENCE_END

_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]+|[^\W\u3040-\u30ff\u4e00-\u9fff]+(?:[.'/-][a-z0-9]+)*")
_PLAIN_WORD = re.compile(r"""[("'`*]*[^\W\d_]+(?:['’-][^\W\d_]+)*[)"'`*.,;:!?]*""")
_CHINESE = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]")
_EMPTY_WORDS = frozenset(
    """a about again ahead all also alright an and any are as at be but by can carry continue cool could did do does
    done fine for from get go going good got great had has have hello here hey hi how i i'll i'm if in is it it's its
    just k keep let let's lgtm look looks me morning my next nice no not now of oh ok okay on one or our perfect please
    pls proceed right see so some sounds sure take thank thanks that that's the then there these they this thx to too
    them than been were because only other much very really still like into out off he she her his him
    up us was we well what when will with would yeah yep yes you your""".split()  # noqa: SIM905
)
_EMPTY_CHINESE = re.compile(
    "继续|接着|好的|可以|谢谢|你好|在吗|看看|看一下|看下|帮我|一下|下一步|没问题|收到|下?[这那]个|[好行嗯吧的了啊呢吗请先是]"
)
_PASTE = "[…]"
_LONGEST_RUN = 280  # Characters.


def terms(text: str) -> set[str]:
    """The words that carry meaning. Chinese has no spaces, so each two characters count as a word."""
    found: set[str] = set()
    for word in _WORD.findall(_EMPTY_CHINESE.sub(" ", text.lower())):
        if _CHINESE.match(word):
            found.update(word[at : at + 2] for at in range(max(1, len(word) - 1)))
        elif word not in _EMPTY_WORDS:
            found.add(word.removesuffix("s") if len(word) > 3 else word)
    return found


def _looks_typed(line: str) -> bool:
    if PASTED.match(line):
        return False
    if len(_CHINESE.findall(line)) * 4 > len(line):
        return True
    words = line.split()
    if line[:1].isspace() and not BULLET.match(line):
        return False
    return 2 * sum(1 for word in words if _PLAIN_WORD.fullmatch(word)) > len(words) or (
        bool(BULLET.match(line)) and len(words) < 8
    )


def prose(text: str) -> str:
    """With a mark in place of each code block, log or stack trace. Empty if it holds nothing else."""
    lines: list[tuple[str, bool]] = []  # Each with whether it looks typed.
    for number, piece in enumerate(re.split(r"(?m)^[ \t]*(?:```|~~~)[\w+-]*[ \t]*$", text)):
        found = [(line.rstrip(), _looks_typed(line)) for line in piece.splitlines() if line.strip()]
        is_code = number % 2 == 1 and not all(typed for _, typed in found)
        lines += [(line, typed and not is_code) for line, typed in found]
    shapes = Counter(_shape(line) for line, _ in lines)
    kept: list[str] = []
    for typed, group in groupby(lines, key=lambda one: one[1] and shapes[_shape(one[0])] < 3):
        stretch = [line for line, _ in group]
        is_a_log = sum(shapes[_shape(line)] >= 3 for line in stretch) >= 3
        is_long = sum(map(len, stretch)) > (_LONGEST_RUN if len(stretch) > 2 else 2 * _LONGEST_RUN)
        kept += [_PASTE] if not typed and (is_a_log or is_long) else stretch
    return "" if kept == [_PASTE] else "\n".join(kept)


def _shape(line: str) -> str:
    """Equal for lines of a log that differ only in their numbers."""
    return re.sub(r"\w*\d\w*", "0", line[:200])


def sentences(text: str) -> list[str]:
    found: list[str] = []
    for line in text.splitlines():
        bullet = BULLET.match(line)
        pieces = SENTENCE_END.split(line[bullet.end() :] if bullet else line)
        pieces[0] = (bullet[0] if bullet else "") + pieces[0]
        found += filter(None, map(str.strip, pieces))
    return found


def runs(text: str) -> Iterator[str]:
    """Sentences that follow each other, gathered into pieces that can be kept or left out one by one."""
    run = ""
    for sentence in sentences(text):
        if run and len(run) + len(sentence) > _LONGEST_RUN:
            yield run
            run = ""
        while len(sentence) > 2 * _LONGEST_RUN:  # It has no full stops.
            cut = sentence.rfind(" ", _LONGEST_RUN, 2 * _LONGEST_RUN) + 1 or 2 * _LONGEST_RUN
            yield sentence[:cut].rstrip()
            sentence = sentence[cut:]
        run = f"{run} {sentence}".lstrip()
    if run:
        yield run


class Rarity:
    """How much a text says that the others in its session do not."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.counts = Counter(term for text in set(texts) for term in {_shape(term) for term in terms(text)})

    def of(self, text: str) -> float:
        """From 0 to 1. A text of rare words is near 1, and one that is a routine with a new name in it is low."""
        found = {_shape(term) for term in terms(text)}
        if not found:
            return 0.0
        mean = sum(1 / math.sqrt(max(1, self.counts[term] - 1)) for term in found) / len(found)
        return mean * min(1.0, (len(found) + 1) / 5)

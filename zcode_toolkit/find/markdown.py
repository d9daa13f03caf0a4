"""A transcript as Markdown. A reply keeps its emphasis, lists and code; its HTML, links and images become text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from zcode_toolkit.base.text import printable
from zcode_toolkit.find.transcript import CALL, HEADING, REPLY, Item, Transcript

_FENCE = re.compile(r"[ \t]*(`{3,}|~{3,})[ \t]*([\w+#.-]*)[^`]*")
CODE_SPAN = re.compile(r"`[^`\n]+`")


class Block(NamedTuple):
    text: str
    language: str | None  # None for prose.


def blocks(text: str) -> Iterator[Block]:
    """A text cut at its code fences. One that is never closed runs to the end."""
    lines: list[str] = []
    opened = None
    for line in printable(text, lines=True).split("\n"):
        fence = _FENCE.fullmatch(line)
        if fence and (opened is None or (fence[1].startswith(opened[1]) and not fence[2])):
            if lines:
                yield Block("\n".join(lines), opened[2] if opened else None)
            lines, opened = [], None if opened else fence
        else:
            lines.append(line)
    if lines:
        yield Block("\n".join(lines), opened[2] if opened else None)


def _literal(text: str) -> str:
    """One line, with no markup at all."""
    return re.sub(r"[\\`*_~\[\]<>&#|!]", r"\\\g<0>", printable(text))


def _prose(text: str) -> str:
    def escape(found: re.Match[str]) -> str:
        # A table would cut a span at its "|", and leave the "<" outside.
        is_safe_span = len(found[0]) > 1 and not ("|" in found[0] and re.search(r"[<\[]", found[0]))
        return found[0] if is_safe_span else re.sub(r"[\\`<\[&~]", r"\\\g<0>", found[0])

    return re.sub(rf"(?<!`){CODE_SPAN.pattern}(?!`)|[\\`<\[&~]", escape, text)


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text, lines=True)}\n{fence}"


def _parts(item: Item, full: bool) -> Iterator[str]:
    if item.kind == HEADING:
        yield f"## {_literal(item.label)}"
    elif item.kind == CALL:
        yield f"▸ {_literal(item.label)}{' **(failed)**' if item.failed else ''}"
        if item.diff:
            yield _fenced(item.diff, "diff")
        if full:
            yield from (_fenced(text) for text in ("" if item.diff else item.arguments, item.text) if text)
    else:
        if item.label:
            yield f"### {item.label}" + (f" · {_literal(item.where)}" if item.where else "")
        for text, language in blocks(item.text):
            if language is not None:
                yield _fenced(text, language)
            elif item.kind == REPLY:
                yield _prose(text)
            else:
                yield "\n".join(f"> {_literal(line)}  " for line in text.split("\n"))
    yield from (f"![image]({url})" for url in item.images)


def markdown(transcript: Transcript, full: bool) -> str:
    parts = [f"# {_literal(transcript.title)}", _literal(transcript.about)]
    parts += [part for item in transcript.items for part in _parts(item, full)]
    return "\n\n".join(parts) + "\n"

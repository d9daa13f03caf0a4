"""A transcript as one self-contained HTML page. It runs no script and loads nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator
from html import escape

from zcode_toolkit.base.text import printable
from zcode_toolkit.find.markdown import CODE_SPAN, blocks
from zcode_toolkit.find.transcript import CALL, HEADING, REPLY, Item, Transcript
from zcode_toolkit.model.conversation import PROMPT

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_STYLE = """
:root { color-scheme: light dark; --soft: #8881; --line: #8884; --you: #3b82f622; --bad: #d1453b; }
body { font: 16px/1.6 system-ui, sans-serif; max-width: 50rem; margin: 2rem auto; padding: 0 1rem; }
body { overflow-wrap: anywhere; } h1 { font-size: 1.5rem; margin: 0; line-height: 1.3; }
h2 { font-size: 1.1rem; border-top: 1px solid var(--line); margin-top: 2rem; padding-top: 1rem; }
small { opacity: .6; font-size: .78rem; font-weight: 400; } header small { margin-left: .5rem; }
section { margin: .8rem 0; } .text { white-space: pre-wrap; } header { font-weight: 600; font-size: .9rem; }
.prompt { background: var(--you); border-radius: 10px; padding: .7rem 1rem; margin-top: 2rem; }
table { border-collapse: collapse; } td { border: 1px solid var(--line); padding: .2rem .6rem; }
tr:first-child { font-weight: 600; }
.failure, .failed > summary { color: var(--bad); }
code, pre, .call > summary { font: .85rem/1.5 ui-monospace, Menlo, Consolas, monospace; }
code { background: var(--soft); border-radius: 4px; padding: .1em .3em; }
pre { background: var(--soft); border-radius: 6px; padding: .6rem .8rem; margin: .4rem 0; white-space: pre-wrap; }
pre { max-height: 30rem; overflow: auto; } ins, del { display: block; text-decoration: none; }
ins { background: #22c55e30; } del { background: #ef444430; }
details { border-left: 3px solid var(--line); padding-left: .7rem; margin: .3rem 0; }
summary { cursor: pointer; opacity: .85; } img { max-width: 100%; border-radius: 6px; display: block; margin: .4rem 0; }
"""


def _text(text: str) -> str:
    return escape(printable(text, lines=True))


def _prose(text: str) -> str:
    """Code spans, bold, headings and tables. The tags are put around text that is already escaped."""

    def tagged(found: re.Match[str]) -> str:
        if found["bold"] or found["heading"]:
            return f"<b>{found['bold'] or found['heading']}</b>"
        return f"<code>{found[0][1:-1]}</code>"

    pattern = rf"{CODE_SPAN.pattern}|\*\*(?P<bold>[^*\n]+)\*\*|^#{{1,6}} (?P<heading>.+)"
    return re.sub(r"(?m)(?:^\|.*\|[ \t]*(?:\n|\Z)){2,}", _table, re.sub(pattern, tagged, _text(text), flags=re.M))


def _table(found: re.Match[str]) -> str:
    rows = [line.strip()[1:-1].split("|") for line in found[0].splitlines() if line.strip("|-: \t")]
    return (
        "<table>" + "".join(f"<tr><td>{'</td><td>'.join(map(str.strip, row))}</td></tr>" for row in rows) + "</table>"
    )


def _body(item: Item) -> Iterator[str]:
    for text, language in blocks(item.text):
        if language is not None:
            yield f"<pre>{_text(text)}</pre>"
        elif text := text.strip("\n"):
            yield f'<div class="text">{_prose(text) if item.kind == REPLY else _text(text)}</div>'


def _diff(diff: str) -> str:
    tags = {"+": "ins", "-": "del"}
    lines = [
        f"<{tags[line[0]]}>{_text(line)}</{tags[line[0]]}>" if line[:1] in tags else f"{_text(line)}\n"
        for line in diff.split("\n")
    ]
    return f"<pre>{''.join(lines)}</pre>"


def _item(item: Item, full: bool) -> str:
    if item.kind == HEADING:
        return f"<h2>{_text(item.label)}</h2>"
    label = f"{_text(item.label)} <small>{_text(item.where)}</small>"
    images = "".join(f'<img alt="image" src="{url}">' for url in item.images)
    if item.kind == CALL:
        inside = _diff(item.diff) if item.diff else f"<pre>{_text(item.arguments)}</pre>"
        inside += f"<pre>{_text(item.text)}</pre>" if item.text else ""
        is_open = " open" if full or item.diff or images else ""
        style = "call failed" if item.failed else "call"
        return f'<details class="{style}"{is_open}><summary>{label}</summary>{inside}{images}</details>'
    body = "".join(_body(item)) + images
    if item.kind in (PROMPT, REPLY) or item.failed:
        return f'<section class="{item.kind}">{f"<header>{label}</header>" if item.label else ""}{body}</section>'
    return f"<details{' open' if full else ''}><summary>{label}</summary>{body}</details>"


def page(transcript: Transcript, full: bool) -> str:
    title = _text(transcript.title)
    parts = [
        '<!doctype html><html><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1><small>{_text(transcript.about)}</small>",
        *(_item(item, full) for item in transcript.items),
    ]
    return "\n".join([*parts, "</html>\n"])

"""`show`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.files import long_path, publish, shown
from zcode_toolkit.base.jsonio import dumps
from zcode_toolkit.base.paths import file_leaf
from zcode_toolkit.base.secrets import masked
from zcode_toolkit.base.text import printable
from zcode_toolkit.cli import output
from zcode_toolkit.cli.terminal import (
    BOLD,
    CYAN,
    DIM,
    GREEN,
    RED,
    Painted,
    joined,
    paint,
    through_pager,
    ticker,
    without_colour,
)
from zcode_toolkit.find.markdown import markdown
from zcode_toolkit.find.page import page
from zcode_toolkit.find.transcript import CALL, HEADING, REPLY, Item, Transcript, Wishes, transcript
from zcode_toolkit.model.conversation import PROMPT
from zcode_toolkit.move.project import named_or_last
from zcode_toolkit.move.standing import read_for_showing
from zcode_toolkit.move.stores import Stores

_WRITERS = {"md": markdown, "html": page}
_FORMS = {".md": "md", ".markdown": "md", ".html": "html", ".htm": "html"}
_TOP = 8000  # Characters.


def _indented(text: str, indent: str, style: str = "") -> Iterator[str]:
    for line in printable(text, lines=True).split("\n") if text else ():
        yield paint(Painted(indent + line), style)


def _item_lines(item: Item, full: bool) -> Iterator[str]:
    if item.kind == CALL:
        yield joined(
            paint(f"  > {item.label}", CYAN), paint(" (failed)" * item.failed, RED), paint(f" {item.where}", DIM)
        )
        if full:
            for line in item.diff.split("\n") if item.diff else ():
                yield from _indented(line, "      ", {"+": GREEN, "-": RED}.get(line[:1], DIM))
            yield from _indented("" if item.diff else item.arguments, "      ", DIM)
            yield from _indented(item.text, "    | ")
        return
    if item.kind != REPLY:
        yield ""
        yield joined(paint(item.label, RED if item.failed else BOLD), paint(f"  {item.where}", DIM))
    yield from _indented(item.text, "> " if item.kind == PROMPT else "", BOLD if item.kind == PROMPT else "")
    if item.kind in (PROMPT, HEADING):
        yield ""


def _as_text(found: Transcript, full: bool) -> str:
    lines = [paint(found.title, BOLD), paint(found.about, DIM)]
    return "\n".join([*lines, *(line for item in found.items for line in _item_lines(item, full))]) + "\n"


def _save(args: Namespace, path: Path, text: str, about: str) -> None:
    """It replaces only an earlier transcript of the same conversation, which names a session's id near its top."""
    is_there = path.exists()
    if is_there:
        with path.open(encoding="utf-8", errors="replace") as file:
            top = file.read(_TOP).replace("\\", "")
        if not any(name in top for name in about.rpartition(" · ")[2].split(", ")):
            raise ToolError(f"{shown(path)} is there already. Name another file with --output.")
    publish(path, [text.encode()])
    output.show(args, {"file": shown(path)}, [f"{'Replaced' if is_there else 'Saved'}: {shown(path)}"])


def show(args: Namespace) -> int:
    to_file = args.output not in (None, "-")
    ending = Path(args.output or "").suffix.lower()
    form = args.format or _FORMS.get(ending, "text")
    is_document = form in _WRITERS
    wishes = Wishes(args.full, args.last, is_document, masked if is_document and not args.no_mask else str)
    with Stores(args.db, args.root) as stores:
        twins, problems = read_for_showing(stores, named_or_last(stores, args.name), children=args.full)
        found = transcript(twins, wishes)
    for problem in problems:
        output.remark(problem)
    if args.json and not to_file:
        output.show(args, asdict(found), [])
        return 0
    text = _WRITERS[form](found, args.full) if is_document else _as_text(found, args.full)
    ticker.stop()
    if to_file:
        _save(
            args,
            long_path(args.output),
            dumps(asdict(found)) if ending == ".json" else without_colour(text),
            found.about,
        )
    elif is_document and sys.stdout.isatty() and not args.output:  # With its images, it is not for a screen.
        _save(args, long_path(f"{file_leaf(found.title)[:60]}.{form}"), text, found.about)
    elif is_document:
        output.show_file(text)
    elif not through_pager(text):
        sys.stdout.write(text)
    return 0

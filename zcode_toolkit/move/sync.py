"""Bringing twins in step: append what is new to whichever is behind."""

from __future__ import annotations

from dataclasses import dataclass, replace

from dsh_import import require_current
from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.jsonio import Json
from zcode_toolkit.dsh.source import Source, stored_source
from zcode_toolkit.model.budget import FIDELITY
from zcode_toolkit.model.compare import BEHIND, DIVERGED, IN_STEP, family_standing, paired_children, side, standing
from zcode_toolkit.model.conversation import (
    CLIENT_NAMES,
    DSH,
    PROMPT,
    ZCODE,
    Conversation,
    Entry,
    entry_text,
    is_news,
    messages,
    one_line,
    pointer,
)
from zcode_toolkit.move.stores import Link, Named, Stores
from zcode_toolkit.move.write import UNCHANGED, Outcome, Request, finish_dsh, finish_zcode, write_dsh, write_zcode


@dataclass
class Choices:
    """What the flags of a sync mean depends on the way it goes, as for a move."""

    request: Request
    budget_given: bool = False
    keep_reasoning: bool | None = None
    source: str | None = None  # --from

    def towards(self, client: str) -> Request:
        options = self.request.options
        budget = options.budget if self.budget_given else FIDELITY["balanced"] if client == ZCODE else None
        keep = client == DSH if self.keep_reasoning is None else self.keep_reasoning
        return replace(self.request, options=replace(options, budget=budget, keep_reasoning=keep))


class Diverged(ToolError):
    def __init__(self, zcode: Conversation, dsh: Conversation) -> None:
        parted = _parting(zcode, dsh)
        lines = [f"{zcode.id} (ZCode) and {dsh.id} (DSH) have diverged, so nothing was changed."]
        for pair in parted:
            lines.append(f'In "{pair["title"]}" they parted after: {pair["after"]}')
            for client in (ZCODE, DSH):
                lines.append(f"  Only in {CLIENT_NAMES[client]}:{'' if pair[client] else ' nothing'}")
                lines += [f"    {line}" for line in pair[client]]
        lines.append(
            "`sync` with --from zcode or --from dsh makes a fresh twin of that side. The other stays as it is."
        )
        super().__init__("\n".join(lines))
        self.details = {"status": DIVERGED, "zcode": zcode.id, "dsh": dsh.id, "parted": parted}


def _line(conversation: Conversation, entry: Entry) -> str:
    return f"{pointer(conversation, entry.ref)} {one_line(entry_text(entry), 80) or '(tool calls)'}"


def _only_in(one: Conversation, other: Conversation) -> list[str]:
    mine = side(one, other)
    lines = []
    for entries, remark in ((mine.orphans, " (rewound or removed in the twin)"), (mine.late + mine.fresh, "")):
        news = list(filter(is_news, entries))
        shown = messages(news, PROMPT) or news
        lines += [_line(one, entry) + remark for entry in shown[:5]]
        lines += [f"and {len(shown) - 5} more"] if len(shown) > 5 else []
    return lines


def _parting(zcode: Conversation, dsh: Conversation) -> list[Json]:
    found = []
    if standing(side(zcode, dsh), side(dsh, zcode)) != IN_STEP:
        theirs = {entry.key for entry in dsh.entries}
        shared = [entry for entry in zcode.entries if entry.key in theirs]
        after = _line(zcode, max(shared, key=lambda entry: entry.ref)) if shared else "the start"
        found.append({"title": zcode.title, "after": after, ZCODE: _only_in(zcode, dsh), DSH: _only_in(dsh, zcode)})
    return found + [pair for child, twin in paired_children(zcode, dsh) if twin for pair in _parting(child, twin)]


def refuse_divergence(zcode: Conversation, dsh: Conversation) -> None:
    if family_standing(zcode, dsh) == DIVERGED:
        raise Diverged(zcode, dsh)


def _fresh_twin(stores: Stores, source: Conversation, choices: Choices) -> Outcome:
    if source.client == ZCODE:
        return write_dsh(stores, source, choices.towards(DSH))
    return write_zcode(stores, source, choices.towards(ZCODE))


def in_step(stores: Stores, link: Link, choices: Choices) -> Outcome:
    finish_dsh(stores, link.dsh, choices.request)
    finish_zcode(stores, link.zcode, choices.request)
    return Outcome(UNCHANGED, DSH, link.zcode.id, link.dsh.id, link.zcode.title, link.dsh.cwd, "")


def sync_pair(stores: Stores, link: Link, choices: Choices) -> Outcome:
    zcode, dsh = stores.read(link.zcode), stores.read(stored_source(link.dsh))
    found = family_standing(zcode, dsh)
    if found == IN_STEP:
        return in_step(stores, link, choices)
    if choices.source:
        return _fresh_twin(stores, zcode if choices.source == ZCODE else dsh, choices)
    if found == DIVERGED:
        raise Diverged(zcode, dsh)
    if found == BEHIND:
        return write_zcode(stores, dsh, choices.towards(ZCODE), zcode)
    require_current(link.dsh)
    return write_dsh(stores, zcode, choices.towards(DSH), dsh)


def sync(stores: Stores, named: Named, choices: Choices) -> Outcome:
    if isinstance(named, Source):
        stored = stores.stored(named)
        if stored is None:
            raise ToolError(
                f"That log is not in {stores.dsh}, so it cannot be kept in step. Move it with `dsh2zcode convert`."
            )
        link = stores.link(DSH, stored.id)
    else:
        link = stores.link(ZCODE, named.id)
    if link:
        return sync_pair(stores, link, choices)
    source = stores.read(named)
    if choices.source not in (None, source.client):
        raise ToolError(
            f"{source.id} has no twin in {CLIENT_NAMES[choices.source or '']} to take from. Leave out --from."
        )
    return _fresh_twin(stores, source, choices)

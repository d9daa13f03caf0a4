"""Bringing twins in step: append what is new to whichever is behind."""

from __future__ import annotations

from dataclasses import dataclass, replace

from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.jsonio import Json
from zcode_toolkit.model.client import Client, Session
from zcode_toolkit.model.compare import BEHIND, DIVERGED, IN_STEP, family_standing, paired_children, side, standing
from zcode_toolkit.model.conversation import (
    CLIENT_NAMES,
    PROMPT,
    Conversation,
    Entry,
    entry_text,
    is_news,
    messages,
    one_line,
    pointer,
)
from zcode_toolkit.model.request import Request
from zcode_toolkit.move.pairs import Pair
from zcode_toolkit.move.standing import standing as pair_standing
from zcode_toolkit.move.stores import Stores
from zcode_toolkit.move.write import UNCHANGED, Outcome, write


@dataclass
class Choices:
    """What the flags of a sync mean depends on the way it goes, as for a move."""

    request: Request
    budget_given: bool = False
    keep_reasoning: bool | None = None
    source: str | None = None  # --from

    def towards(self, client: Client) -> Request:
        options = self.request.options
        budget = options.budget if self.budget_given else client.defaults.budget
        keep = client.defaults.keep_reasoning if self.keep_reasoning is None else self.keep_reasoning
        return replace(self.request, options=replace(options, budget=budget, keep_reasoning=keep))


class Diverged(ToolError):
    def __init__(self, one: Conversation, other: Conversation) -> None:
        parted = _parting(one, other)
        both = " and ".join(f"{twin.id} ({CLIENT_NAMES[twin.client]})" for twin in (one, other))
        lines = [f"{both} have diverged, so nothing was changed."]
        for place in parted:
            lines.append(f'In "{place["title"]}" they parted after: {place["after"]}')
            for client in (one.client, other.client):
                lines.append(f"  Only in {CLIENT_NAMES[client]}:{'' if place[client] else ' nothing'}")
                lines += [f"    {line}" for line in place[client]]
        lines.append(
            "`sync` with --from zcode or --from dsh makes a fresh twin of that side. The other stays as it is."
        )
        super().__init__("\n".join(lines))
        self.details = {"status": DIVERGED, one.client: one.id, other.client: other.id, "parted": parted}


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


def _parting(one: Conversation, other: Conversation) -> list[Json]:
    found = []
    if standing(side(one, other), side(other, one)) != IN_STEP:
        theirs = {entry.key for entry in other.entries}
        shared = [entry for entry in one.entries if entry.key in theirs]
        after = _line(one, max(shared, key=lambda entry: entry.ref)) if shared else "the start"
        only = {one.client: _only_in(one, other), other.client: _only_in(other, one)}
        found.append({"title": one.title, "after": after, **only})
    for child, twin in paired_children(one, other):
        if twin:
            found += _parting(child, twin)
    return found


def refuse_divergence(one: Conversation, other: Conversation) -> None:
    if family_standing(one, other) == DIVERGED:
        raise Diverged(one, other)


def _carry(stores: Stores, source: Conversation, choices: Choices, twin: Conversation | None = None) -> Outcome:
    """Without `twin`, this makes a fresh one."""
    client = stores.other(source.client)
    return write(stores, client, source, choices.towards(client), twin)


def in_step(pair: Pair, request: Request) -> Outcome:
    if request.commit:
        for session in pair.sessions:
            session.client.finish_write(session, request.safety)
    first, second = pair.sessions
    return Outcome(UNCHANGED, second.client.name, first.id, second.id, first.title, second.cwd, "")


def sync_pair(stores: Stores, pair: Pair, choices: Choices) -> Outcome:
    first, second = map(stores.read, pair.sessions)
    found = family_standing(first, second)
    if found == IN_STEP:
        return in_step(pair, choices.request)
    if choices.source:
        return _carry(stores, first if choices.source == first.client else second, choices)
    if found == DIVERGED:
        raise Diverged(first, second)
    if found == BEHIND:
        return _carry(stores, second, choices, first)
    return _carry(stores, first, choices, second)


def sync_if_needed(stores: Stores, pair: Pair, choices: Choices) -> Outcome:
    """For many pairs, most of which are idle. Those are told by their tips."""
    if pair_standing(stores.pairs, pair) == IN_STEP:
        return in_step(pair, choices.request)
    return sync_pair(stores, pair, choices)


def sync(stores: Stores, session: Session, choices: Choices) -> Outcome:
    if not session.in_store:
        raise ToolError(
            f"That log is not in {session.client}, so it cannot be kept in step. Move it with `dsh2zcode convert`."
        )
    if pair := stores.pairs.of(session):
        return sync_pair(stores, pair, choices)
    if choices.source and choices.source != session.client.name:
        raise ToolError(f"{session.id} has no twin in {CLIENT_NAMES[choices.source]} to take from. Leave out --from.")
    return _carry(stores, stores.read(session), choices)

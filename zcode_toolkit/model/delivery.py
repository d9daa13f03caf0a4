"""Deciding what a target session receives. Moves, syncs and handoffs all end in a `Delivery`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property

from zcode_toolkit.model import marks as session_marks
from zcode_toolkit.model.budget import fit, tokens
from zcode_toolkit.model.compare import lone_children, paired_children, side
from zcode_toolkit.model.conversation import (
    NOTE,
    REMINDER,
    SUMMARY,
    Conversation,
    Entry,
    Goal,
    Message,
    Reasoning,
    Step,
    Todo,
    is_kind,
    messages,
    progress,
    steps,
    tip,
)
from zcode_toolkit.model.marks import APPEND, NEW, Batch, digest
from zcode_toolkit.model.report import Report

_REQUEST_OVERHEAD = 30_000  # Tokens of system prompt and tool schemas that a real count may add to our estimate.


@dataclass
class Options:
    keep_reasoning: bool = True
    live_only: bool = False
    budget: int | None = None
    provider: str | None = None
    model: str | None = None


@dataclass(eq=False)
class Delivery:
    source: Conversation
    target_id: str
    cwd: str
    batch: Batch
    entries: list[Entry]  # The target as it should end up.
    base: Conversation | None = None  # The target as it is, if it exists.
    children: list[Delivery] = field(default_factory=list)
    twin: bool = True  # False if `base` is another conversation, whose todos and goal are its own.
    keep_usage: bool = False
    first_prompt: str = ""  # To leave queued, so that the target starts work when resumed.

    @cached_property
    def present(self) -> set[str]:
        return {entry.key for entry in self.base.entries} if self.base else set()

    @cached_property
    def new(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.key not in self.present]

    @cached_property
    def tokens(self) -> int:
        return tokens(self.entries)

    @cached_property
    def child_ids(self) -> dict[str, str]:
        return {child.source.id: child.target_id for child in self.children}

    @cached_property
    def batch_text(self) -> str:
        return self.batch.text()

    def _newer(self, state: str) -> Conversation:
        """Either side may have set its todos or its goal with no message to show for it, so the later one holds."""
        if self.base is None:
            return self.source
        changed = self.source.state_times.get(state, -1) > self.base.state_times.get(state, -1)
        return self.source if changed and self.twin else self.base

    @property
    def todos(self) -> list[Todo]:
        return self._newer("todos").todos

    @property
    def goal(self) -> Goal | None:
        return self._newer("goal").goal

    def mark(self, entry: Entry) -> str:
        flags = session_marks.LOCAL * entry.local + session_marks.REMINDER * is_kind(entry, REMINDER)
        carried = entry.amends or (progress(entry) if isinstance(entry, Step) and entry.unfinished else "")
        return f"{self.batch_text}.{entry.key}.{flags}.{carried}"

    def family(self) -> Iterator[Delivery]:
        yield self
        for child in self.children:
            yield from child.family()


@dataclass
class Planner:
    options: Options
    report: Report
    child_id: Callable[[str], str]  # A free id in the target, from a seed.
    brief: Callable[[Conversation, list[Entry], int], str]  # The summary of entries folded to fit a budget.
    stamp: int
    action: str = NEW

    def plan(
        self,
        source: Conversation,
        target_id: str,
        cwd: str,
        base: Conversation | None = None,
        twin: bool = True,
        replaced: Conversation | None = None,
    ) -> Delivery:
        """Uses `source` up. `base` is the session to add to, and `twin` says whether it holds this same conversation.

        `replaced` has the subagents that outlive a session that is being overwritten.
        """
        end = tip(source.entries)
        batch = Batch(
            APPEND if base else self.action,
            self.stamp,
            digest(target_id),
            digest(source.id),
            end.value if end else "0" * 16,
        )
        incoming, synced = source.entries, -1
        if base:
            ahead = side(source, base)
            incoming, synced = ahead.late + ahead.fresh if ahead.has_news else [], ahead.synced
            self.report.count("late-result", times=len(messages(ahead.late, NOTE)))
        if incoming:
            for ref, code in source.changes:
                if ref > synced:
                    self.report.count(code)
            self.report.warnings += source.warnings
        incoming = self._chosen(incoming, bool(base) and not twin)
        delivery = Delivery(source, target_id, cwd, batch, _merged(source, base, incoming) if base else incoming, base)
        delivery.twin = twin
        cuts = self._cuts()
        if (budget := self.options.budget) is not None and incoming:
            fit(delivery.entries, delivery.present, budget, lambda old: self.brief(source, old, budget), self.report)
        delivery.keep_usage = self._cuts() == cuts and _usage_holds(delivery)
        if not delivery.keep_usage:
            self.report.count("usage-dropped", times=sum(step.usage is not None for step in steps(delivery.new)))
        lone = lone_children(source, base) if base and twin else []
        for child, other in paired_children(source, base or replaced):
            if other or child in lone or (child.entries and delivery.new):
                child_id = other.id if other else self.child_id(f"{target_id}/{child.id}")
                planned = self.plan(child, child_id, other.cwd if other else cwd, other)
                delivery.children += [planned] if other or planned.new else []
            elif delivery.new:
                self.report.count("child-not-moved")
        return delivery

    def _cuts(self) -> int:
        return sum(self.report.counts[code] for code in ("shortened-result", "shortened-argument", "folded"))

    def _chosen(self, entries: list[Entry], joins_other_history: bool) -> list[Entry]:
        chosen = []
        for entry in entries:
            if not entry.live and (self.options.live_only or joins_other_history):
                self.report.count("compacted-left-out")
                continue
            if isinstance(entry, Step) and not self.options.keep_reasoning:
                blocks = [block for block in entry.blocks if type(block) is not Reasoning]
                self.report.count("reasoning-dropped", times=len(entry.blocks) - len(blocks))
                entry.blocks = blocks
                if not blocks:
                    continue
            elif isinstance(entry, Message) and entry.kind == SUMMARY and joins_other_history:
                self.report.count("summary-as-note")
                entry.kind = NOTE
            chosen.append(entry)
        return chosen


def _merged(source: Conversation, base: Conversation, incoming: list[Entry]) -> list[Entry]:
    """The target's entries and the new ones. A new summary goes in front of the tail that it leaves live."""
    existing = [copy(entry) for entry in base.entries]
    cut = max((at for at, entry in enumerate(incoming) if entry.live and is_kind(entry, SUMMARY)), default=None)
    if cut is None:
        for entry in incoming:
            entry.live = True  # Nothing arrives that could hide it.
        return existing + incoming
    in_source = {entry.key: (at, entry.live) for at, entry in enumerate(source.entries)}
    summary_at = in_source[incoming[cut].key][0]
    front: list[Entry] = []
    tail: list[Entry] = []
    at, live = 0, False
    for entry in existing:
        at, live = in_source.get(entry.key, (at, live))  # What only the target has shares the fate of what it follows.
        entry.live = entry.live and live
        (tail if entry.live and at > summary_at and not is_kind(entry, SUMMARY) else front).append(entry)
    if all(entry.live for entry in incoming) and sum(entry.live for entry in existing) == len(base.live):
        return existing + incoming  # It replaces nothing, and neither store can put a message in front of others.
    late = [entry for entry in incoming[:cut] if entry.live and entry.amends]
    return front + [entry for entry in incoming[: cut + 1] if entry not in late] + tail + late + incoming[cut + 1 :]


def _usage_holds(delivery: Delivery) -> bool:
    """Both context meters trust the newest count, so counts are kept only if that one still describes the context."""
    last = next((entry for entry in reversed(delivery.new) if isinstance(entry, Step) and entry.usage), None)
    if last is None or last.usage is None or not last.live:
        return False
    if any(summary.ref > last.ref for summary in messages(delivery.new, SUMMARY)):
        return False
    return delivery.tokens / 2 <= sum(last.usage) <= delivery.tokens * 1.5 + _REQUEST_OVERHEAD

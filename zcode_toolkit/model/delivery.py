"""Deciding what a target session receives. Moves, syncs and handoffs all end in a `Delivery`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property

from zcode_toolkit.model import marks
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
from zcode_toolkit.model.marks import APPEND, NEW, NO_TIP, Batch, digest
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
    existing: Conversation | None = None  # The target as it is, if it exists.
    children: list[Delivery] = field(default_factory=list)
    same_conversation: bool = True  # False if `existing` is another one, whose todos and goal are its own.
    keep_usage: bool = False
    first_prompt: str = ""  # To leave queued, so that the target starts work when resumed.

    @cached_property
    def present(self) -> set[str]:
        """The keys that the target already has."""
        return {entry.key for entry in self.existing.entries} if self.existing else set()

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
        if self.existing is None:
            return self.source
        changed = self.source.state_times.get(state, -1) > self.existing.state_times.get(state, -1)
        return self.source if changed and self.same_conversation else self.existing

    @property
    def todos(self) -> list[Todo]:
        return self._newer("todos").todos

    @property
    def goal(self) -> Goal | None:
        return self._newer("goal").goal

    def mark(self, entry: Entry) -> str:
        flags = ""
        if entry.local:
            flags += marks.LOCAL
        if is_kind(entry, REMINDER):
            flags += marks.REMINDER
        how_far = entry.amends
        if not how_far and isinstance(entry, Step) and entry.unfinished:
            how_far = progress(entry)
        return self.batch.mark(entry.key, flags, how_far)

    def family(self) -> Iterator[Delivery]:
        yield self
        for child in self.children:
            yield from child.family()


@dataclass
class Planner:
    options: Options
    report: Report
    child_id: Callable[[str], str]  # A free id in the target, from a seed.
    brief: Callable[[Conversation, list[Entry], int], str] | None  # The summary of entries folded to fit a budget.
    stamp: int
    action: str = NEW

    def plan(
        self,
        source: Conversation,
        target_id: str,
        cwd: str,
        existing: Conversation | None = None,
        same_conversation: bool = True,
        replaced: Conversation | None = None,
    ) -> Delivery:
        """Uses `source` up. `existing` is the session to add to, which is its twin if `same_conversation`.

        `replaced` has the subagents that outlive a session that is being overwritten.
        """
        end = tip(source.entries)
        action = APPEND if existing else self.action
        batch = Batch(action, self.stamp, digest(target_id), digest(source.id), end.value if end else NO_TIP)
        incoming = self._incoming(source, existing)
        incoming = self._chosen(incoming, joins_other_history=existing is not None and not same_conversation)
        entries = _joined(source, existing, incoming) if existing else incoming
        delivery = Delivery(source, target_id, cwd, batch, entries, existing, same_conversation=same_conversation)
        was_cut = bool(incoming) and self._fit(delivery)
        delivery.keep_usage = not was_cut and _usage_holds(delivery)
        if not delivery.keep_usage:
            self.report.count("usage-dropped", times=sum(step.usage is not None for step in steps(delivery.new)))
        self._plan_children(delivery, replaced)
        return delivery

    def _incoming(self, source: Conversation, existing: Conversation | None) -> list[Entry]:
        """What the target lacks. What the reader left out of that stretch is counted."""
        incoming = source.entries
        synced = -1
        if existing:
            ahead = side(source, existing)
            incoming = ahead.late + ahead.fresh if ahead.has_news else []
            synced = ahead.synced
            self.report.count("late-result", times=len(messages(ahead.late, NOTE)))
        if incoming:
            for ref, code in source.changes:
                if ref > synced:
                    self.report.count(code)
            self.report.warnings += source.warnings
        return incoming

    def _fit(self, delivery: Delivery) -> bool:
        """Bring the delivery within the budget. Returns whether anything was shortened or folded."""
        budget = self.options.budget
        if budget is None:
            return False

        def summary_of(oldest: list[Entry]) -> str:
            assert self.brief, "a budget needs a way to summarise"
            return self.brief(delivery.source, oldest, budget)

        before = self._cuts()
        fit(delivery.entries, delivery.present, budget, summary_of, self.report)
        return self._cuts() != before

    def _plan_children(self, delivery: Delivery, replaced: Conversation | None) -> None:
        source, existing = delivery.source, delivery.existing
        # A subagent can start work while its parent rests, so it may be the only news.
        lone = lone_children(source, existing) if existing and delivery.same_conversation else []
        for child, twin in paired_children(source, existing or replaced):
            if twin:
                delivery.children.append(self.plan(child, twin.id, twin.cwd, twin))
            elif child in lone or (child.entries and delivery.new):
                planned = self.plan(child, self.child_id(f"{delivery.target_id}/{child.id}"), delivery.cwd)
                if planned.new:
                    delivery.children.append(planned)
            elif delivery.new:
                self.report.count("child-not-moved")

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


def _joined(source: Conversation, existing: Conversation, incoming: list[Entry]) -> list[Entry]:
    """The target's entries and the new ones, in reading order.

    Say the target has A B. The source then replaced A by the summary S, and went on with C. The result is A S B C
    with A no longer live: a new summary goes in front of the tail that it keeps.
    """
    held = [copy(entry) for entry in existing.entries]
    summaries = [at for at, entry in enumerate(incoming) if entry.live and is_kind(entry, SUMMARY)]
    if not summaries:
        for entry in incoming:
            entry.live = True  # Nothing arrives that could hide it.
        return held + incoming
    summary = incoming[summaries[-1]]
    before, after = incoming[: summaries[-1]], incoming[summaries[-1] + 1 :]
    front, tail = _split_at_summary(held, source, summary)
    hides_nothing = all(entry.live for entry in incoming) and sum(entry.live for entry in held) == len(existing.live)
    if hides_nothing:  # Neither store can put a message in front of others without replacing some.
        return held + incoming
    late = [entry for entry in before if entry.live and entry.amends]  # They complete a step of the tail.
    earlier = [entry for entry in before if entry not in late]
    return [*front, *earlier, summary, *tail, *late, *after]


def _split_at_summary(held: list[Entry], source: Conversation, summary: Entry) -> tuple[list[Entry], list[Entry]]:
    """Hide what the source's summary replaced. Returns the entries that stand before it, and the tail that it keeps."""
    in_source = {entry.key: (at, entry.live) for at, entry in enumerate(source.entries)}
    summary_at, _ = in_source[summary.key]
    front: list[Entry] = []
    tail: list[Entry] = []
    at, live_in_source = 0, False
    for entry in held:
        if entry.key in in_source:  # What only the target has shares the fate of what it follows.
            at, live_in_source = in_source[entry.key]
        entry.live = entry.live and live_in_source
        if entry.live and at > summary_at and not is_kind(entry, SUMMARY):
            tail.append(entry)
        else:
            front.append(entry)
    return front, tail


def _usage_holds(delivery: Delivery) -> bool:
    """Both context meters trust the newest count, so counts are kept only if that one still describes the context."""
    last = next((entry for entry in reversed(delivery.new) if isinstance(entry, Step) and entry.usage), None)
    if last is None or last.usage is None or not last.live:
        return False
    if any(summary.ref > last.ref for summary in messages(delivery.new, SUMMARY)):
        return False
    return delivery.tokens / 2 <= sum(last.usage) <= delivery.tokens * 1.5 + _REQUEST_OVERHEAD

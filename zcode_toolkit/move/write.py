"""One write into either client: convert, check, show, apply. A preview is the same path without the last step."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace

from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.jsonio import Json
from zcode_toolkit.base.paths import remap, target_directory, typed_path, workspace_key
from zcode_toolkit.model.client import Client
from zcode_toolkit.model.compare import BEHIND, IN_STEP
from zcode_toolkit.model.conversation import Conversation, Entry, Message, calls, steps, turns
from zcode_toolkit.model.delivery import Delivery, Planner, announce_new_directory
from zcode_toolkit.model.report import Report
from zcode_toolkit.model.request import Request
from zcode_toolkit.move.journal import Written
from zcode_toolkit.move.preview import leave_files
from zcode_toolkit.move.standing import status
from zcode_toolkit.move.stores import Stores

CREATED, REPLACED, APPENDED, UNCHANGED, EXISTS = "created", "replaced", "appended", "unchanged", "exists"


class Empty(ToolError):
    """A session with no conversation yet."""


@dataclass
class Outcome:
    action: str
    client: str  # The target.
    source_id: str
    target_id: str
    title: str
    cwd: str
    path: str
    written: bool = False
    figures: Json = field(default_factory=dict)
    report: Report = field(default_factory=Report)
    listing: str = ""  # Where DSH's sidebar will show it.
    backup: str | None = None
    out_dir: str | None = None
    next_step: str = ""
    held_open: bool = False  # By the running client, which must let go before an undo.
    snapshot_bytes: int = 0  # If `backup` is a copy of the whole store.
    model: str = ""  # That a new session is bound to.
    obstacle: str = ""  # Why --commit would not do what this preview shows.
    merged: bool = False  # What it adds happened while the target went on too.
    other_half: Outcome | None = None  # Of a merge: the write into the source.
    renamed: list[Json] = field(default_factory=list)
    left_behind: list[Json] = field(default_factory=list)

    def to_json(self) -> Json:
        return {
            **{key: value for key, value in vars(self).items() if key != "figures"},
            **self.figures,
            "report": self.report.to_json(),
            "other_half": self.other_half.to_json() if self.other_half else None,
        }


def figures(entries: list[Entry], tokens: int, children: int) -> Json:
    made = calls(entries)
    return {
        "turns": len(turns(entries)),
        "steps": len(steps(entries)),
        "tool_calls": len(made),
        "tool_errors": sum(call.failed for call in made),
        "compacted_messages": sum(not entry.live for entry in entries),
        "subagents": children,
        "estimated_tokens": tokens,
    }


def write(
    stores: Stores,
    client: Client,
    source: Conversation,
    request: Request,
    existing: Conversation | None = None,
    same_conversation: bool = True,
) -> Outcome:
    """Make a session from `source` in `client`, or add to the `existing` one. Uses `source` up."""
    report = Report()
    replaced = None
    if existing:
        target_id = existing.id
        cwd = _kept_directory(existing, request, report)
    else:
        cwd = target_directory(source.cwd, request.cwd, request.map_cwd, (session.cwd for session in client.list()))
        if source.entries and not request.cwd and remap(source.cwd, request.map_cwd) != source.cwd:
            announce_new_directory(source, cwd)
            report.count("new-directory")
        if request.overwrite and not request.out_id:
            request = replace(request, out_id=_earlier_copy(stores, source))
        target_id = client.new_id(source.id, cwd, request)
        replaced = _replaced(stores, client, target_id, report)
    planner = Planner(
        request.options,
        report,
        lambda seed: client.child_id(seed, cwd),
        request.summarise,
        stores.stamp,
        request.action,
        client.keeps_front,
    )
    delivery = planner.plan(source, target_id, cwd, existing, same_conversation, replaced)
    delivery.first_prompt = request.first_prompt
    delivery.shown_as_of = stores.stamp if request.to_top else 0
    outcome = _outcome(client, delivery, report)
    prepared = client.prepare(delivery, request, report)
    outcome.path = prepared.path
    outcome.next_step = prepared.next_step
    outcome.model = prepared.model
    if prepared.backup:
        outcome.action = REPLACED
        outcome.backup = prepared.backup
    if request.out_dir:
        outcome.out_dir = leave_files(stores, request.out_dir, client.name, prepared)
    if request.commit and outcome.action != UNCHANGED:
        vars(outcome).update(client.apply(prepared)._asdict())
        outcome.written = True
        stores.journal.note_write(Written(stores.stamp, client.name, target_id))
    return outcome


def _outcome(client: Client, delivery: Delivery, report: Report) -> Outcome:
    changed = [member for member in delivery.family() if member.changes_target]
    if delivery.existing:
        action = APPENDED if changed else UNCHANGED
    elif delivery.new:
        action = CREATED
    else:
        raise Empty(f"{delivery.source.id} holds no conversation yet, so there is nothing to move.")
    title = (delivery.existing or delivery.source).title
    outcome = Outcome(action, client.name, delivery.source.id, delivery.target_id, title, delivery.cwd, "")
    outcome.report = report
    outcome.merged = any(member.merges for member in changed)
    subagents = [member for member in changed if member is not delivery]
    carried = [entry for entry in delivery.new if not (isinstance(entry, Message) and entry.announces_merge)]
    outcome.figures = figures(carried, delivery.tokens, len(subagents))
    outcome.figures["subagent_tool_calls"] = sum(len(calls(member.new)) for member in subagents)
    return outcome


def _kept_directory(existing: Conversation, request: Request, report: Report) -> str:
    """A session cannot be moved to another directory by adding to it."""
    advice = "`sync --from` with --cwd PATH makes a fresh twin elsewhere"
    if not os.path.isdir(existing.cwd):
        report.warn(
            f"{existing.id} works in {existing.cwd}, which does not exist here, so it cannot run a turn. Restore that "
            f"folder; or {advice}."
        )
    elif request.cwd and workspace_key(typed_path(request.cwd)) != workspace_key(existing.cwd):
        report.warn(f"--cwd is for a new twin, and {existing.id} stays in {existing.cwd}. {advice}.")
    return existing.cwd


def _earlier_copy(stores: Stores, source: Conversation) -> str | None:
    """The id of the session that --overwrite replaces when it is given none."""
    twin = stores.pairs.twin(stores.client(source.client).find(source.id))
    if twin is None:
        return None
    if not (twin.origin and twin.origin.came_from(source.id)):
        raise ToolError(f"{twin.id} is the original of this session, not an export. Use `sync`, or --copy.")
    return twin.id


def _replaced(stores: Stores, client: Client, target_id: str, report: Report) -> Conversation | None:
    """What outlives a session that is being overwritten: the subagents that its own client started."""
    old = next((session for session in client.list() if session.id == target_id), None)
    if old is None:
        return None
    if status(stores, old) not in (IN_STEP, BEHIND):
        report.warn(f"{target_id} has turns of its own. They will be only in the backup, which `rollback` puts back.")
    natives = [client.read(child) for child in client.children(old) if not child.origin]
    return Conversation(client.name, target_id, children=natives)

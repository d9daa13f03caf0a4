"""Loading a DSH session with its subagents, mending in memory what can be mended without loss."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from dsh_format import VERSION, Damage, Log, last_records
from zcode_toolkit.base.errors import MAX_CHILD_DEPTH, MISSHAPEN, ToolError
from zcode_toolkit.base.files import shown
from zcode_toolkit.base.jsonio import Json, whole
from zcode_toolkit.dsh.draft import Draft
from zcode_toolkit.dsh.extent import Extent, is_whole, rest_of
from zcode_toolkit.dsh.mend import mend_for_reading
from zcode_toolkit.dsh.read import Reader, log_facts, start_reading
from zcode_toolkit.dsh.source import Source, stored_source
from zcode_toolkit.dsh.store import Stored
from zcode_toolkit.model.client import InDoubt
from zcode_toolkit.model.conversation import Conversation, one_line


def load(source: Source, salvage: bool = False, children: bool = True, above: tuple[str, ...] = ()) -> Conversation:
    conversation = _read(source, salvage)
    listed = source.store and source.store.by_id.get(conversation.id)
    if listed and listed.path == source.path:
        conversation.address = [conversation.id, "--root", str(listed.store)]
    else:
        conversation.address = [shown(source.path or conversation.id)]
    if conversation.id in above:
        raise ToolError(f"{conversation.id} is its own ancestor.")
    if children:
        _load_children(conversation, source.children(conversation.id), salvage, above)
    return conversation


def load_after(session: Stored, bookmark: Json, without: Collection[str]) -> Conversation:
    """See `Client.read_after`."""
    children = session.store.children(session.id)
    if any(child.id in without and child.id not in bookmark["books"]["listed"] for child in children):
        raise InDoubt  # An append would list it.
    extent = Extent(*bookmark["extent"])
    rest = rest_of(session.path, extent)
    reader = Reader(session.header, session.store.attachment)
    reader.restore(bookmark)
    reader.feed(rest.records())
    conversation = _finished(reader, extent, rest)
    conversation.origin = session.origin
    conversation.address = [session.id, "--root", str(session.store)]
    _load_children(conversation, [stored_source(child) for child in children if child.id not in without], False, ())
    return conversation


def _finished(reader: Reader, before: Extent, log: Log) -> Conversation:
    conversation = reader.finish()
    if reader.facts.version == VERSION and is_whole(log) and (saved := reader.saved()):
        reader.facts.bookmark = {**saved, "extent": tuple(before.through(log))}
    return conversation


def _load_children(conversation: Conversation, children: list[Source], salvage: bool, above: tuple[str, ...]) -> None:
    for child in children:
        try:
            if len(above) >= MAX_CHILD_DEPTH:
                raise ToolError(f"It is nested more than {MAX_CHILD_DEPTH} deep.")
            conversation.children.append(load(child, salvage, True, (*above, conversation.id)))
        except ToolError as error:
            conversation.changes.append((log_facts(conversation).events, "child-not-moved"))
            conversation.warnings.append(f"A subagent's session was not moved. {error}")


def _read(source: Source, salvage: bool) -> Conversation:
    log = source.open()
    try:
        reader, events = start_reading(log.records(), source.attachment)
        reader.feed(events)
        conversation = _finished(reader, Extent(), log)
    except Damage as damage:
        if damage.code == "newer-version":
            raise ToolError(f"Cannot read {log.name}: {damage}. Upgrade zcode-tool.") from None
        conversation = _read_damaged(log, source, salvage, damage)
    if log.torn:
        conversation.changes.append((log_facts(conversation).events, "torn-tail"))
    return conversation


def _read_damaged(log: Log, source: Source, salvage: bool, damage: Damage) -> Conversation:
    draft = Draft(log)
    if draft.header is None:
        raise ToolError(f"Cannot read {log.name}: {damage}. Check that this is a DSH session log.")
    mend_for_reading(draft)
    rows = [row.value for row in draft.rows]
    stop = draft.broken  # The damage that ends what can be read.
    good = len(rows)  # How many rows precede it, the header included.
    reader, events = start_reading(rows, source.attachment)
    for number, event in enumerate(events, 1):
        try:
            reader.feed([event])
        except Damage as error:
            stop = damage if event is None else error  # For a line that is not JSON, the first reading said it best.
            good = number
            break
    if stop and not salvage:
        raise ToolError(
            f"{log.name} is damaged beyond lossless repair: {stop}. "
            "`dsh2zcode convert --salvage` moves what precedes the damage, and `dsh scan-file` lists it all."
        )
    reader, events = start_reading(rows[:good], source.attachment)
    reader.feed(events)
    conversation = reader.finish()
    end = reader.facts.events
    conversation.changes += [(end, "repaired")] * sum(draft.fixes.values())
    if stop:
        # Rows behind a bad frame were never read, but the seq in the log's last frame tells how many there are.
        last = next(last_records(source.path), {}) if source.path and not log.plain else {}
        lost = max(1, len(rows) - good, whole(last.get("seq")) + 1 - end)
        conversation.changes += [(end, "salvage-lost")] * min(lost, log.size)
        conversation.warnings.append(
            f"Salvaged only what precedes seq {end}: {stop}. The rest stays in the damaged log."
        )
        for row in rows[good:]:
            with suppress(*MISSHAPEN):
                if row["type"] == "user/message" and row["data"]["source"]["kind"] == "user":
                    words = " ".join(block.get("text", "") for block in row["data"]["content"])
                    conversation.warnings.append(f'Lost with its turn: "{one_line(words, 120)}"')
    return conversation

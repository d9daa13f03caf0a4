"""The repairs that lose nothing. Each changes only what it is sure of; the validator then has the last word."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from typing import Any

from dsh_format import VERSION
from zcode_toolkit.base.errors import MISSHAPEN
from zcode_toolkit.base.jsonio import SURROGATE, Json, dumps, loads, object_or_empty
from zcode_toolkit.dsh.draft import Draft, Row, renumber
from zcode_toolkit.dsh.legacy import normalise, plugin_kind, span
from zcode_toolkit.dsh.messages import STAND_IN_CODES, head_message, stand_in
from zcode_toolkit.dsh.rules.checker import ImageBytes, image_facts, mend_argument_halves
from zcode_toolkit.dsh.rules.shapes import KNOWN_TYPES, QUEUES, ROLES, filled, message_of
from zcode_toolkit.dsh.rules.upgrade import tidy_metadata
from zcode_toolkit.model.names import derived_id

STAND_IN_TEXT = (
    "[Stand-in added by zcode-tool's repair. No result was recorded for this call, so its outcome is unknown.]"
)
_ON_OPENING = ("permission/preset", "sandbox/mode", "approval/policy")


def _version(draft: Draft) -> int:
    return int((draft.header or {})["version"])


def _made_by_recovery(event: Json, before: list[Row]) -> bool:
    """What DSH writes when it takes a session for crashed. If it was wrong, the real events reuse the seqs."""
    kind, data = event["type"], event["data"]
    if kind == "tool/result":
        return object_or_empty(data.get("error")).get("code") in STAND_IN_CODES
    if kind == "turn/end":
        return bool(data["reason"]["kind"] == "interrupted")
    if kind in _ON_OPENING:  # Unless it changes the setting, which would be the user's doing.
        earlier = (
            row.value for row in reversed(before) if row.value["type"] == kind and row.value["seq"] < event["seq"]
        )
        return bool(next(earlier, event)["data"] == data)
    return kind == "step/end" or (kind == "session/end-seed" and not data)


def _drop_doubles(draft: Draft) -> None:
    kept: list[Row] = []
    place: dict[int, int] = {}
    due = 0
    for row in draft.rows[1:]:
        with suppress(*MISSHAPEN):
            event = normalise(row.value, draft.header or {}) if _version(draft) < VERSION else row.value
            seq = event["seq"]
            if seq < due and seq in place:
                rivals = kept[place[seq] : place[seq] + 100]
                stale = len(rivals) < 100 and all(_made_by_recovery(rival.value, kept) for rival in rivals)
                stale = stale and any(
                    rival.value["type"] in ("session/end-seed", "turn/end", "tool/result") for rival in rivals
                )
                if rivals[0].value == row.value or (not stale and _made_by_recovery(event, kept)):
                    draft.fixes["seq-backwards"] += 1
                    continue
                if stale:
                    draft.fixes["seq-backwards"] += len(rivals)
                    del kept[place[seq] :]
            place[seq], due = len(kept), seq + span(event)
        kept.append(row)
    draft.rows[1:] = kept


def _mend_fields(draft: Draft) -> None:
    version = _version(draft)
    for row, data in draft.events():
        event, kind = row.value, row.value["type"]
        for _ in tidy_metadata(event, version):
            draft.changed(row, "old-metadata")
        # One with a surfaceOp may be conversation, and marking it would hide that.
        if version >= 3 and kind not in KNOWN_TYPES and not event.keys() & {"ignorable", "surfaceOp"}:
            event["ignorable"] = True
            draft.changed(row, "unknown-event")
        if version >= 2 and kind in ("assistant/message", "assistant/attempt") and data.get("stream") is None:
            data["stream"] = []
            draft.changed(row, "no-stream")
        with suppress(*MISSHAPEN):
            for message in data[QUEUES[kind]] if kind in QUEUES else [message_of(event)] if kind in ROLES else []:
                source = message["source"]
                if version == VERSION and source["kind"] == "plugin" and filled(source["plugin"]):
                    source["kind"] = plugin_kind(source.pop("plugin"), message["role"])
                    draft.changed(row, "plugin-source")
        with suppress(*MISSHAPEN):
            if kind == "tool/result":
                _mend_result(draft, row, data["message"] if version == VERSION else data["message"]["content"][0])


def _mend_result(draft: Draft, row: Row, holder: Json) -> None:
    content = holder.get("content")
    if content is None:
        holder["content"] = []
    elif type(content) is str or type(content) is dict:
        is_block = type(content) is dict and content.get("type") in ("text", "image", "file")
        holder["content"] = [
            content if is_block else {"type": "text", "text": content if type(content) is str else dumps(content)}
        ]
    else:
        return  # Nothing says what a number or a boolean stood for.
    draft.changed(row, "result-content")


def _mend_message_ids(draft: Draft) -> None:
    seen: set[str] = set()
    for row, _ in draft.events(*ROLES):
        with suppress(*MISSHAPEN):
            message = message_of(row.value)
            if (row.value["type"] == "tool/result" and row.value["surfaceOp"] != "append") or "role" not in message:
                continue  # A pruned copy shares its original's id; the earliest v0 messages had none.
            if not filled(message.get("id")) or message["id"] in seen:
                code = "repeated-message-id" if filled(message.get("id")) else "message-id"
                message["id"] = derived_id("", f"{(draft.header or {})['id']} message {row.value['seq']}")
                draft.changed(row, code)
            seen.add(message["id"])


def _name_result(message: Json, call_id: str) -> None:
    message["source"]["callId"] = call_id
    (message if message["role"] == "tool" else message["content"][0])["toolCallId"] = call_id


def _mend_call_ids(draft: Draft) -> None:
    step: list[Row] = []
    for row, _ in [
        *draft.events("assistant/message", "tool/call", "tool/result", "step/end"),
        (Row({"type": "step/end"}, None, 0), {}),
    ]:
        if row.value["type"] == "step/end":
            with suppress(*MISSHAPEN):
                _rename_calls(draft, step)
            step = []
        elif row.value.get("surfaceOp", "append") == "append":
            step.append(row)


def _rename_calls(draft: Draft, step: list[Row]) -> None:
    """Only where it is certain which result answers which call: it cites the call, or no other was running."""
    replies = [row for row in step if row.value["type"] == "assistant/message"]
    blocks = [block for row in replies for block in message_of(row.value)["content"] if block["type"] == "tool-call"]
    counts = Counter(block.get("id") or "" for block in blocks)
    unstarted = [block for block in blocks if not block.get("id") or counts[block["id"]] > 1]
    if len(replies) != 1 or not unstarted:
        return
    doubtful = {block.get("id") or "" for block in unstarted}
    names = {id(block): f"call_mended_{replies[0].value['seq']}_{index}" for index, block in enumerate(unstarted)}
    running: dict[int, str] = {}
    renamed: list[tuple[Row, str]] = []
    for row in step[1:]:
        data = row.value["data"]
        if row.value["type"] == "tool/call" and (data.get("callId") or "") in doubtful:
            at = [(block["name"], block["arguments"]) for block in unstarted].index((data["name"], data["arguments"]))
            running[row.value["seq"]] = names[id(unstarted.pop(at))]
            renamed.append((row, running[row.value["seq"]]))
        elif row.value["type"] == "tool/result" and (data["message"]["source"].get("callId") or "") in doubtful:
            (call,) = row.value.get("sourceEventSeqs") or running
            renamed.append((row, running.pop(call)))
    for block in blocks:
        block["id"] = names.get(id(block), block.get("id"))
    draft.changed(replies[0], "call-id")
    for row, name in renamed:
        if row.value["type"] == "tool/call":
            row.value["data"]["callId"] = name
        else:
            _name_result(row.value["data"]["message"], name)
        draft.changed(row)


def _follow_originals(draft: Draft) -> None:
    """A pruned copy must differ from its original in content alone, so it takes over the original's new ids."""
    results: dict[int, Row] = {}
    for row, data in draft.events("tool/result"):
        with suppress(*MISSHAPEN):
            results[row.value["seq"]], operation = row, row.value["surfaceOp"]
            original = results[operation.get("startSeq", operation.get("start"))]
            if original.line is None:
                data["message"]["id"] = original.value["data"]["message"]["id"]
                _name_result(data["message"], original.value["data"]["message"]["source"]["callId"])
                draft.changed(row)


def _blocks(message: Json) -> list[Any]:
    return [
        inner
        for block in message["content"]
        for inner in (block["content"] if block["type"] == "tool-result" else [block])
    ]


def _mend_content(draft: Draft, images: ImageBytes | None) -> None:
    for row, data in draft.events(*ROLES, "tool/call"):
        with suppress(*MISSHAPEN):
            # In blocks only: a result's `meta` never reaches the model, and a prune must find it unchanged.
            for block in [data] if row.value["type"] == "tool/call" else _blocks(message_of(row.value)):
                mended = loads(SURROGATE.sub("\ufffd", dumps(block)))
                if type(mended.get("arguments")) is str:
                    mended["arguments"] = mend_argument_halves(mended["arguments"])
                if mended != block:
                    block.update(mended)
                    draft.changed(row, "half-surrogate" if block is not data else "")
                facts = (
                    image_facts(images(block["attachment"]) or b"") if images and block.get("type") == "image" else None
                )
                if (
                    facts
                    and facts["attachmentId"] == block["attachment"]["attachmentId"]
                    and not facts.items() <= block["attachment"].items()
                ):
                    block["attachment"].update(facts)
                    draft.changed(row, "image-reference")


def _new_row(beside: Row, kind: str, data: Json, **envelope: Any) -> Row:
    return Row({"type": kind, "time": beside.value["time"], "data": data, **envelope}, None, beside.unit)


def _insert_head(draft: Draft) -> None:
    """The head must be the first message, and lie in a step; so the first step may have to open earlier."""
    first = next(draft.events(*ROLES), None)
    if first is None or first[0].value["type"] == "system/message":
        return
    rows, turn = list(draft.rows), next(draft.events("turn/start"))[0]
    step = next(draft.events("step/start", "turn/end"), (turn, {}))[0]
    place = {"turn": 1, "step": 1}
    message = head_message(derived_id("", f"{(draft.header or {})['id']} head"))
    opening = [step, _new_row(first[0], "system/message", {**place, "message": message}, surfaceOp="append")]
    if step.value["type"] != "step/start":
        opening = [_new_row(turn, "step/start", place), opening[1], _new_row(turn, "step/end", place)]
    at = min(rows.index(first[0]), rows.index(step) + (step is turn))
    opening = [turn, *opening] if rows.index(turn) >= at else opening
    for row in opening:
        row.unit = rows[min(at, len(rows) - 1)].unit
    if renumber(draft, [*rows[:at], *opening, *(row for row in rows[at:] if row not in opening)]):
        draft.fixes["no-system-head"] += 1


def _insert_stand_ins(draft: Draft) -> None:
    added: dict[Row, list[Row]] = {}
    waiting: dict[str, int | None] = {}
    for row, data in draft.events("assistant/message", "tool/call", "tool/result", "step/end"):
        kind = row.value["type"]
        if kind == "assistant/message":
            waiting.update((block["id"], None) for block in data["message"]["content"] if block["type"] == "tool-call")
        elif kind == "tool/call":
            waiting[data["callId"]] = row.value["seq"]
        elif kind == "tool/result" and row.value["surfaceOp"] == "append":
            del waiting[data["message"]["toolCallId"]]
        elif kind == "step/end" and waiting:
            made = [stand_in(call_id, started, 0, STAND_IN_TEXT) for call_id, started in waiting.items()]
            added[row] = [
                _new_row(row, "tool/result", {"turn": data["turn"], "step": data["step"], **result}, **envelope)
                for result, envelope in made
            ]
            waiting = {}
    if added and renumber(draft, [one for row in draft.rows for one in (*added.get(row, ()), row)]):
        draft.fixes["unanswered-call"] += sum(map(len, added.values()))


def mend_for_reading(draft: Draft) -> None:
    """The repairs that keep every seq, and that a conversation depends on."""
    _drop_doubles(draft)
    _mend_fields(draft)
    _mend_message_ids(draft)
    if _version(draft) >= 3:  # Before that, the id is also in streamed chunks, which DSH's upgrade checks.
        _mend_call_ids(draft)
    _follow_originals(draft)


def mend(draft: Draft, images: ImageBytes | None, stand_ins: bool) -> None:
    mend_for_reading(draft)
    _mend_content(draft, images)
    if _version(draft) == VERSION:
        for insert in (_insert_head, _insert_stand_ins)[: 1 + stand_ins]:
            with suppress(StopIteration, *MISSHAPEN):
                insert(draft)

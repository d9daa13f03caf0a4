"""The shapes of the DSH messages that we make."""

from __future__ import annotations

from session_json import Json

# What DSH 0.2.1 sends its model for a call with no result, so a copy's model gets the same. The loader also compares
# the second, to the letter.
UNKNOWN_OUTCOME = (
    "The tool call was interrupted after it was recorded, but no result was durably recorded. Its outcome is unknown. "
    "Decide whether to retry from the tool semantics: retry only if the operation is read-only or idempotent; if it "
    "may have side effects, first verify external state or ask the user. Do not retry blindly."
)
NOT_STARTED_TEXT = (
    "The tool call was interrupted before the Harness recorded it as started. Retry it if it is still needed."
)
STAND_IN_CODES = ("TOOL_OUTCOME_UNKNOWN", "TOOL_NOT_STARTED")
OUTCOME_UNKNOWN = {"name": "ToolOutcomeUnknownError", "code": "TOOL_OUTCOME_UNKNOWN"}
_NOT_STARTED = {"name": "ToolNotStartedError", "code": "TOOL_NOT_STARTED"}


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def result_message(message_id: str, call_id: str, content: list[Json], failed: bool) -> Json:
    source = {"kind": "tool", "callId": call_id}
    return {
        "id": message_id,
        "role": "tool",
        "source": source,
        "toolCallId": call_id,
        "content": content,
        "isError": failed,
    }


def head_message(message_id: str) -> Json:
    """Empty: text here would stay the system prompt on some models."""
    return {"id": message_id, "role": "system", "source": {"kind": "system-prompt"}, "content": []}


def stand_in(call_id: str, started: int | None, seq: int, text: str = UNKNOWN_OUTCOME) -> tuple[Json, Json]:
    """The data and the envelope of a result for a call that has none, in the form that DSH's own recovery uses."""
    block = text_block(NOT_STARTED_TEXT if started is None else text)
    message = result_message(f"interrupted-tool-result-{call_id}-{seq}", call_id, [block], True)
    data = {"message": message, "error": _NOT_STARTED if started is None else OUTCOME_UNKNOWN}
    return data, {"surfaceOp": "append", **({} if started is None else {"sourceEventSeqs": [started]})}

"""The real DeepSeek Harness as a judge: always with telemetry off, a scratch home and a loopback model."""

import base64
import importlib.util
import json
import os
import re
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from scripted_model import ScriptedModel, text

PROMPT = "JUDGE: please continue."
TEXT_ONLY, VISION = "deepseek-v4-flash", "deepseek-flash"

# In CI a missing harness is a failure, never a skip.
needs_harness = pytest.mark.skipif(
    not importlib.util.find_spec("deepseek_harness") and not os.environ.get("REQUIRE_HARNESS"),
    reason="the makers ship no deepseek-harness-sdk for this platform",
)


class Refused(Exception):
    """The harness would not open the session."""


class TurnFailed(Refused):
    """It opened the session, and could not run a turn."""


@contextmanager
def running(home, cwd, script=lambda _: [text("ok")], model=TEXT_ONLY, mode="read-only", patches=()):
    """Yields the harness and the model's endpoint. `mode` None is DSH's default sandbox."""
    from deepseek_harness import DeepSeekHarness

    with ScriptedModel(script) as endpoint, tempfile.TemporaryDirectory() as scratch:
        env = {"DSH_TELEMETRY_DISABLED": "1", "HOME": scratch, **({"DSH_PERMISSION_MODE": mode} if mode else {})}
        patch = Path(scratch, "patch.yml")
        patch.write_text(json.dumps(list(patches)))
        with DeepSeekHarness(
            dsh_home=str(home),
            cwd=str(cwd),
            model=model,
            base_url=endpoint.url,
            api_key="none",
            env=env,
            patches=(str(patch),),
            initialize_timeout_seconds=180,
            request_timeout_seconds=180,
            shutdown_timeout_seconds=20,
        ) as harness:
            yield harness, endpoint


def _one_turn(harness, endpoint, session_id):
    from deepseek_harness.errors import HarnessError

    try:
        result = harness.resume_session(session_id).run(PROMPT)
    except HarnessError as error:
        return Refused(str(error))
    if result.finish_reason != "completed":
        return TurnFailed(json.dumps([event["data"] for event in result.events if event["type"] == "turn/end"]))
    request = endpoint.requests[-1]
    if re.search("[\ud800-\udfff]", json.dumps(request, ensure_ascii=False)):
        return TurnFailed("the request holds half a surrogate pair, which providers reject")
    return request


NO_RETRIES = [{"id": "llm-retry", "disabled": True}]


def resume_twice(home, session_ids, model=VISION):
    """On a copy: one more turn, a restart, and a second opening. For each session, its history or the refusal."""
    from deepseek_harness.errors import HarnessError

    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "home")
        for name in ("sessions", "attachments"):
            if (home / name).is_dir():
                shutil.copytree(home / name, copy / name, copy_function=shutil.copyfile)
        with running(copy, scratch, model=model, patches=NO_RETRIES) as (harness, endpoint):
            found = {name: _one_turn(harness, endpoint, name) for name in session_ids}
        with running(copy, scratch, model=model) as (harness, _):
            for name in [name for name, outcome in found.items() if not isinstance(outcome, Refused)]:
                try:
                    harness.resume_session(name)
                    found[name] = history(found[name])
                except HarnessError as error:
                    found[name] = Refused(f"it resumed once, but not after being continued: {error}")
    return found


def _items(role, blocks):
    for block in blocks:
        if block["type"] == "image":
            yield ["image", base64.b64decode(block["source"]["data"])]
        elif block["type"] == "tool_use":
            yield ["call", block["name"], block["input"]]
        elif block["type"] == "thinking":
            if block["thinking"]:  # An imported tool step with no reasoning has an empty block.
                yield ["reasoning", block["thinking"]]
        elif block["type"] == "tool_result":
            inner = list(_items("text", block["content"]))
            yield ["result", "".join(item[1] for item in inner if item[0] == "text"), block.get("is_error", False)]
            yield from (item for item in inner if item[0] == "image")
        elif (
            not re.match(r'Current runtime context|Time sampled|Image ("|sha256)', block["text"])
            and block["text"] != PROMPT
        ):
            yield [role, block["text"]]


def history(request):
    """The request's messages, flattened, without what DSH adds of its own."""
    messages = [message for message in request["messages"] if message["role"] != "system"]
    return [item for message in messages for item in _items(message["role"], message["content"])]


def replies(*turns):
    """A script that gives these replies in order, and then says ok."""
    waiting = list(turns)
    return lambda _: waiting.pop(0) if waiting else [text("ok")]

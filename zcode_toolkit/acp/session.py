"""One session that the editor has open: its place in an app-server, its selectors, and the turn that is running."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from zcode_toolkit.acp.approvals import Approvals
from zcode_toolkit.acp.link import BAD_REQUEST, Link, RpcError
from zcode_toolkit.acp.selectors import MODE, Selectors
from zcode_toolkit.acp.updates import Transcript
from zcode_toolkit.base.errors import ToolError
from zcode_toolkit.base.jsonio import Json, object_or_empty, string, text_or, whole
from zcode_toolkit.zcode.server import NO_MODEL, NO_SESSION, Refusal, Server, error_text

CANCEL_SECONDS = 10.0
RELEASE_SECONDS = 5.0
_STOP_REASONS = {
    "success": "end_turn",
    "cancelled": "cancelled",
    "error_max_turns": "max_turn_requests",
    "error_max_tool_calls": "max_turn_requests",
    "error_max_budget": "max_tokens",
}
_ACCOUNT = (
    "This model signs in through a ZCode account, whose credentials only ZCode's desktop can supply: this adapter "
    "reads none. Select a model of an API-key provider, which you can add in ZCode's settings."
)


def creation(cwd: str, setup: Json) -> Json:
    """Deferred, so that a thread that is opened and never used leaves nothing in ZCode's list."""
    return {"workspace": {"workspacePath": cwd, "workspaceKey": cwd}, "persistence": "deferred", **setup}


@dataclass
class Turn:
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    news: asyncio.Event = field(default_factory=asyncio.Event)
    cancelled: asyncio.Event = field(default_factory=asyncio.Event)
    sent_to: Server | None = None
    outcome: Json | None = None  # The payload of its last event.
    release: Json = field(default_factory=dict)  # ZCode's notice that it will take another prompt.
    needs_account: bool = False

    async def next_news(self) -> None:
        await self.news.wait()
        self.news.clear()


class OpenSession:
    def __init__(self, link: Link, start: Callable[[], Awaitable[Server]], snapshot: Json, setup: Json) -> None:
        self.id = string(snapshot["session"]["sessionId"])
        self.cwd = string(snapshot["session"]["workspace"]["workspacePath"])
        self.selectors = Selectors(snapshot["settings"])
        self.transcript = Transcript(self.cwd)
        self.approvals = Approvals(link, self.id, self.transcript)
        self.turn: Turn | None = None
        self._link = link
        self._start = start
        self._setup = setup
        self._server: Server | None = None
        self._attaching = asyncio.Lock()
        self._running = False  # Whether any turn is: finished background work starts its own.
        self._used = bool(snapshot["messages"])

    def show(self, updates: Iterable[Json]) -> None:
        for update in updates:
            self._link.update(self.id, update)

    async def subscribe(self, server: Server) -> None:
        await server.call("session/subscribe", {"sessionId": self.id, "deliveryKind": "desktop-continuous"})
        self._server = server

    async def _attached(self) -> Server:
        """The app-server, with this session put back into it if it is a new one."""
        async with self._attaching:
            server = await self._start()
            if server is not self._server:
                try:
                    snapshot = await server.call("session/resume", {"sessionId": self.id, **self._setup})
                except Refusal as refusal:
                    if refusal.code != NO_SESSION or self._used:
                        raise
                    again = {"sessionId": self.id, **creation(self.cwd, self._setup)}
                    snapshot = await server.call("session/create", again)
                # ZCode takes the mode from the last reply, which may allow more than the one that the editor shows.
                restored = Selectors(snapshot["settings"])
                for selector, value in self.selectors.current.items():
                    if value != restored.current[selector] and value in restored.choices(selector):
                        restored.take(await self._change(server, restored, selector, value))
                await self.subscribe(server)
                before = self.selectors.current
                self.selectors = restored
                self._announce(before)
            return server

    async def _change(self, server: Server, selectors: Selectors, selector: str, value: str) -> Any:
        method, params = selectors.change(selector, value)
        return (await server.call(method, {"sessionId": self.id, **params}))["settings"]

    def _announce(self, before: dict[str, str]) -> None:
        now = self.selectors.current
        if now[MODE] != before[MODE]:
            self.show([{"sessionUpdate": "current_mode_update", "currentModeId": now[MODE]}])
        if now != before:
            self.show([{"sessionUpdate": "config_option_update", "configOptions": self.selectors.options()}])

    def _take(self, settings: Json) -> None:
        before = self.selectors.current
        self.selectors.take(settings)
        self._announce(before)

    async def select(self, selector: str, value: str) -> None:
        server = await self._attached()
        self._take(await self._change(server, self.selectors, selector, value))
        if (reported := self.selectors.current[selector]) != value:  # CLI 0.16.5 does this with `plan`.
            raise ToolError(f"ZCode accepted {value}, but reports {reported}. Select another, or update ZCode.")

    def notice(self, method: str, params: Json) -> None:
        turn = self.turn
        if method == "state.updated":
            if self._server and "thoughtLevel" in object_or_empty(params.get("patch")):
                self._take(params["patch"])
            if turn and params.get("reason") in ("prompt_completed", "prompt_failed"):
                turn.release = params
        else:
            kind = params["type"]
            payload = object_or_empty(params.get("payload"))
            self.show(self.transcript.event(kind, payload))
            if kind == "permission.resolved":  # A hook or a rule may have decided first.
                self.approvals.withdraw(text_or(payload.get("requestId")))
            elif kind in ("turn.started", "turn.completed", "turn.failed"):
                self._running = kind == "turn.started"
                self._used = True
                if turn and not self._running and payload.get("inputId") == turn.id:
                    turn.outcome = payload
        if turn:
            turn.news.set()

    def lost(self) -> None:
        self._server = None
        self._running = False
        self.approvals.forget()
        self.show(self.transcript.close_all())
        if self.turn:
            self.turn.news.set()

    def cancel(self) -> None:
        if self.turn:
            self.turn.cancelled.set()
        self.approvals.withdraw()

    async def prompt(self, message: Json) -> str:
        """Runs one turn, and returns why it stopped."""
        if self.turn:
            raise RpcError(BAD_REQUEST, "A prompt is already running in this session. Wait for it, or cancel it.")
        turn = Turn()
        self.turn = turn
        work = asyncio.ensure_future(self._run(turn, message))
        cancelled = asyncio.ensure_future(turn.cancelled.wait())
        either: list[asyncio.Future[Any]] = [work, cancelled]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not turn.cancelled.is_set():
                return work.result()
            if turn.sent_to and not work.done():
                await self._stop(turn.sent_to, work)
            return "cancelled"  # ACP asks for this, whatever the stop did to the turn.
        finally:
            self.turn = None
            _discard(work, cancelled)

    async def _stop(self, server: Server, work: asyncio.Future[str]) -> None:
        """ZCode only acknowledges a stop, and CLI 0.16.5 ignores it, so the turn gets a deadline."""
        stop = asyncio.ensure_future(server.call("session/stop", {"sessionId": self.id}))
        try:
            await asyncio.wait([work], timeout=CANCEL_SECONDS)
            if not work.done():
                server.give_up("was ended, because a cancelled turn did not stop", "Send the prompt again.")
        finally:
            _discard(stop)

    async def _run(self, turn: Turn, message: Json) -> str:
        server = await self._attached()
        if turn.cancelled.is_set():
            return "cancelled"
        turn.sent_to = server
        try:
            accepted = await server.call("session/send", {"sessionId": self.id, "inputId": turn.id, **message})
        except Refusal as refusal:
            if refusal.code != NO_MODEL:
                raise
            raise ToolError(_ACCOUNT if self.selectors.uses_account else f"{refusal} Select a model.") from None
        await self._ended(turn, server, whole(accepted.get("stateRevision")))
        return self._stop_reason(turn)

    async def _ended(self, turn: Turn, server: Server, accepted: int) -> None:
        def released() -> bool:  # A notice that is no newer than our prompt is about the one before.
            return whole(turn.release.get("revision")) > accepted

        while turn.outcome is None:
            if server.failure:
                raise server.failure
            # A prompt that fails early, or that joins a running turn, has no last event of its own.
            if released() and not self._running:
                return
            await turn.next_news()
        with suppress(asyncio.TimeoutError):  # ZCode's lock outlives the last event, and would refuse the next prompt.
            while not (released() or server.failure):
                await asyncio.wait_for(turn.next_news(), RELEASE_SECONDS)

    def _stop_reason(self, turn: Turn) -> str:
        # With no last event of its own, only the release says how it went.
        if not turn.outcome and turn.release["reason"] == "prompt_completed":
            return _STOP_REASONS["success"]
        outcome = turn.outcome or {}
        if outcome.get("resultType") in _STOP_REASONS:
            return _STOP_REASONS[outcome["resultType"]]
        if turn.needs_account or self.selectors.uses_account:
            raise ToolError(_ACCOUNT)
        raise ToolError(f"ZCode's turn failed: {error_text(outcome.get('error'))}. Check the model, then try again.")


def _discard(*tasks: asyncio.Future[Any]) -> None:
    for task in tasks:
        task.cancel()
        task.add_done_callback(lambda done: done.cancelled() or done.exception())  # Or asyncio logs it as unread.

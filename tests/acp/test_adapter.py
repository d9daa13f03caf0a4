"""The `acp` command, between the official client and a fake ZCode."""

import asyncio
import functools
import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import fake_zcode
import pytest
from fake_zcode import KEY

import zcode_tool
from zcode_toolkit.model.conversation import one_line
from zcode_toolkit.samples import stores as sample_stores
from zcode_toolkit.samples import zcode as sample_zcode
from zcode_toolkit.samples.stores import DSH_SAMPLE, ZCODE_SAMPLE

ROOT = str(Path(zcode_tool.__file__).parent)
PERMISSION, QUESTION = "interaction/requestPermission", "interaction/requestUserInput"


class Editor:
    """Keeps what the client delivers, which is only what passed its schema."""

    def __init__(self, choose):
        self.updates, self.questions, self.choose, self.spoken_to = [], [], choose, asyncio.Event()

    async def session_update(self, session_id, update, **more):
        self.updates.append(plain(update))
        self.spoken_to.set()

    async def request_permission(self, session_id, tool_call, options, **more):
        self.questions.append({"call": plain(tool_call), "options": list(map(plain, options))})
        return {"outcome": await self.choose(self) if callable(self.choose) else self.choose}

    async def new(self, **more):
        session = await self.agent.new_session(cwd=self.cwd, **more)
        self.session = session.session_id
        return plain(session)

    async def load(self, name, cwd=None):
        self.session = name
        return plain(await self.agent.load_session(cwd=cwd or self.cwd, session_id=name))

    async def prompt(self, *blocks):
        blocks = [text(block) if isinstance(block, str) else block for block in blocks]
        return (await self.agent.prompt(session_id=self.session, prompt=blocks)).stop_reason

    async def select(self, selector, value):
        return plain(await self.agent.set_config_option(session_id=self.session, config_id=selector, value=value))

    async def cancel(self):
        await self.agent.cancel(session_id=self.session)


class Machine:
    def __init__(self, folder):
        self.folder, self.log, self.cwd = folder, folder / "log", folder / "stores" / "shop"
        self.samples, self.home = sample_stores.build(folder / "stores"), folder / "stores" / "zcode"
        (folder / "entry.cjs").touch()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("ZCODE_")}
        self.env.update(HOME=str(folder), USERPROFILE=str(folder), ZCODE_CODEG_ENTRY=str(folder / "entry.cjs"))
        self.options = ["--db", str(self.samples.db)]

    def command(self, *quirks, setup=""):
        lines = [
            f"import sys; sys.path.insert(0, {ROOT!r})",
            "import zcode_tool",
            "from zcode_toolkit.acp import agent, approvals, link, session",
            "from zcode_toolkit.zcode import server",
            f"server.command = lambda entry: {fake_zcode.command(self.log, *quirks)!r}",
            "session.CANCEL_SECONDS = session.RELEASE_SECONDS = server.EXIT_SECONDS = 100",
            setup,
            "sys.exit(zcode_tool.main())",
        ]
        return [sys.executable, "-c", "\n".join(lines), "acp", *self.options]

    @asynccontextmanager
    async def editor(self, *quirks, setup="", choose=None):
        acp, editor, sent = pytest.importorskip("acp"), Editor(choose), []
        editor.cwd, errors = str(self.cwd), self.folder / "stderr"
        with errors.open("wb") as file:
            async with acp.spawn_agent_process(
                editor,
                *self.command(*quirks, setup=setup),
                env=self.env,
                transport_kwargs={"stderr": file.fileno(), "shutdown_timeout": 100},
                observers=[lambda event: sent.append(event.message)],
            ) as (editor.agent, process):
                editor.hello = plain(await editor.agent.initialize(protocol_version=1))
                yield editor
        assert (process.returncode, errors.read_text()) == (0, "")
        assert KEY not in json.dumps(sent)
        assert self.records("violation") == []
        # The client drops a malformed update, or a malformed part of one, in silence.
        assert editor.updates == [one["params"]["update"] for one in map(plain, sent) if is_update(one)]

    def piped(self, *lines, setup="", argv=None):
        data = b"".join((line if isinstance(line, bytes) else json.dumps(line).encode()) + b"\n" for line in lines)
        done = subprocess.run(argv or self.command(setup=setup), input=data, env=self.env, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        return [json.loads(line) for line in done.stdout.splitlines()]

    def records(self, key):
        return fake_zcode.records(self.log, key)

    def calls(self, method):
        return fake_zcode.calls(self.log, method)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def in_a_loop(test):
    """These tests start the official client, the adapter and a fake ZCode, so they are slow."""

    @pytest.mark.slow
    @functools.wraps(test)
    def run(*arguments, **named):
        asyncio.run(asyncio.wait_for(test(*arguments, **named), 90))

    return run


def plain(value):
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items() if item is not None}
    return list(map(plain, value)) if isinstance(value, list) else value


def is_update(message):
    return message.get("method") == "session/update"


def refused(words):
    return pytest.raises(pytest.importorskip("acp").RequestError, match=words)


def request(number, method, **params):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def text(words):
    return {"type": "text", "text": words}


def content(words):
    return {"type": "content", "content": text(words)}


def said(words, kind="agent_message_chunk"):
    return {"sessionUpdate": kind, "content": text(words)}


def card(call, title, kind, arguments, update="tool_call", **more):
    shown = {"sessionUpdate": update, "toolCallId": call, "title": title, "kind": kind, "rawInput": arguments}
    return {**shown, "content": [], **({"status": "pending"} if update == "tool_call" else {}), **more}


def moved(call, status, *parts):
    return {"sessionUpdate": "tool_call_update", "toolCallId": call, "status": status, "content": list(parts)}


def selectors(reply):
    return {
        one["id"]: (one["currentValue"], [option["value"] for option in one["options"]])
        for one in reply["configOptions"]
    }


def picks(name):
    return {"outcome": "selected", "optionId": name}


@in_a_loop
async def test_initialize_and_list_start_no_zcode(machine):
    async with machine.editor() as editor:
        listed = plain(await editor.agent.list_sessions())
    capabilities = editor.hello["agentCapabilities"]
    assert (editor.hello["protocolVersion"], editor.hello["agentInfo"]["name"]) == (1, "zcode-tool")
    assert capabilities["loadSession"] and capabilities["sessionCapabilities"] == {"list": {}}
    assert capabilities["promptCapabilities"] == {"image": True, "audio": False, "embeddedContext": True}
    cart = {"sessionId": ZCODE_SAMPLE, "cwd": editor.cwd, "title": "修复购物车 rounding"}
    assert listed == {"sessions": [{**cart, "updatedAt": "2026-09-21T14:13:31+00:00"}]}
    assert machine.records("started") == []


@in_a_loop
async def test_the_list_has_pages_and_a_folder_filter(machine):
    for number in range(3):
        with sample_zcode.editing(machine.home, f"sess_{number}") as session:
            session.create("Other", str(machine.folder))
    async with machine.editor(setup="agent.PAGE = 2") as editor:
        first = await editor.agent.list_sessions(cwd=str(machine.folder))
        second = await editor.agent.list_sessions(cwd=str(machine.folder), cursor=first.next_cursor)
        with refused("cursor"):
            await editor.agent.list_sessions(cursor="-1")
    assert sorted(one.session_id for one in first.sessions + second.sessions) == ["sess_0", "sess_1", "sess_2"]
    assert (len(first.sessions), second.next_cursor) == (2, None)


def test_without_zcode(machine):
    machine.env["ZCODE_CODEG_ENTRY"] = str(machine.folder / "missing.cjs")
    hello, listed, session = machine.piped(
        request(1, "initialize", protocolVersion=1),
        request(2, "session/list"),
        request(3, "session/new", cwd=str(machine.cwd), mcpServers=[]),
        argv=[sys.executable, zcode_tool.__file__, "acp"],
    )
    assert (hello["jsonrpc"], hello["result"]["protocolVersion"], listed["result"]) == ("2.0", 1, {"sessions": []})
    assert session["id"] == 3 and "ZCODE_CODEG_ENTRY" in session["error"]["message"]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (b"not json", -32700),
        (b"\xff", -32700),
        pytest.param(b'{"id":1,"method":"initialize","params":' + b"[" * 300 + b"]" * 300 + b"}", -32700, id="deep"),
        pytest.param(b"x" * 5000, -32600, id="long"),
        (b"[]", -32600),
        (request(1, "session/fork"), -32601),
        (request(1, "session/new", cwd="relative"), -32602),
        (request(1, "session/new", cwd=ROOT, mcpServers=[{"name": "x"}]), -32602),
        (request(1, "session/load", cwd=ROOT), -32602),
        (request(1, "session/prompt", sessionId="sess_none", prompt=[]), -32002),
    ],
)
def test_a_bad_message_gets_one_error_and_the_next_is_served(machine, line, code):
    ignored = [b"", {"method": "session/cancel"}, {"method": "_custom"}, {"id": "agent-9", "result": {}}]
    replies = machine.piped(line, *ignored, request(2, "initialize"), setup="link.MAX_LINE = 2000")
    assert [reply.get("error", {}).get("code") for reply in replies] == [code, None]
    assert machine.records("started") == []


def test_a_mistyped_database_is_not_created(machine):
    machine.options = ["--db", str(machine.folder / "typo.sqlite")]
    (reply,) = machine.piped(request(1, "session/new", cwd=str(machine.cwd)))
    assert "no ZCode database" in reply["error"]["message"]
    assert machine.records("started") == []


@in_a_loop
async def test_text_and_thinking_are_streamed(machine):
    async with machine.editor() as editor:
        await editor.new()
        assert [await editor.prompt(script) for script in ("你好", "quiet", "limit")] == [
            "end_turn",
            "end_turn",
            "max_turn_requests",
        ]
    assert editor.updates == [
        said("Hmm.", "agent_thought_chunk"),
        said("你好, "),
        said("world \ufffd"),
        {"sessionUpdate": "session_info_update", "title": "Greeting"},
        said("All at once."),
    ]
    assert machine.calls("session/send")[0]["content"] == "你好"


@in_a_loop
async def test_sessions_share_one_zcode_which_ends_with_standard_input(machine):
    async with machine.editor() as editor:
        first, second = await asyncio.gather(editor.new(), editor.new())
    assert first["sessionId"] != second["sessionId"]
    assert machine.records("closed") == [True]
    (started,) = machine.records("started")
    assert started["env"]["ZCODE_SESSION_DB_PATH"] == str(machine.samples.db)
    assert started["env"]["ZCODE_STORAGE_DIR"] == str(machine.home)


@pytest.mark.slow
@pytest.mark.parametrize("script", ["wait", "subagent"])
def test_closing_standard_input_in_a_turn_ends_zcode(machine, script):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(machine.command(), env=machine.env, **pipes) as agent:

        def exchange(message):
            agent.stdin.write(json.dumps(message).encode() + b"\n")
            agent.stdin.flush()
            return json.loads(agent.stdout.readline())

        name = exchange(request(1, "session/new", cwd=str(machine.cwd)))["result"]["sessionId"]
        assert is_update(exchange(request(2, "session/prompt", sessionId=name, prompt=[text(script)])))
        errors = agent.communicate()[1]
    assert (agent.returncode, errors, machine.records("closed")) == (0, b"", [True])
    assert {"decision": "allow"} not in machine.records(PERMISSION)


@pytest.mark.skipif(os.name == "nt", reason="signal 0 does not probe a process there")
@in_a_loop
async def test_a_zcode_that_outstays_standard_input_is_killed(machine):
    async with machine.editor("no-exit", setup="server.EXIT_SECONDS = 0.5") as editor:
        await editor.new()
    with pytest.raises(ProcessLookupError):
        os.kill(machine.records("started")[0]["pid"], 0)


@in_a_loop
async def test_attachments_and_mcp_servers_reach_zcode(machine):
    local = {"name": "files", "command": "serve", "args": ["-v"], "env": [{"name": "A", "value": "1"}]}
    remote = {"name": "docs", "type": "http", "url": "https://docs.invalid/mcp", "headers": []}
    async with machine.editor() as editor:
        await editor.new(mcp_servers=[{**local, "_meta": {"x": 1}}, remote])
        await editor.prompt(
            "See ",
            {"type": "resource_link", "name": "a.py", "uri": "file:///a.py"},
            {"type": "resource", "resource": {"uri": "file:///b%20c.py", "text": "pass"}},
            {"type": "image", "mimeType": "image/png", "data": "cG5n"},
        )
        with refused("text, image and resource"):
            await editor.prompt({"type": "audio", "mimeType": "audio/wav", "data": "cG5n"})
        with refused("cannot take this application/zip"):
            await editor.prompt(
                {"type": "resource", "resource": {"uri": "file:///z", "mimeType": "application/zip", "blob": "cG5n"}}
            )
        with refused("empty"):
            await editor.prompt(" ")
    (created,), (sent,) = machine.calls("session/create"), machine.calls("session/send")
    assert created["mcpServers"] == [local, remote] and len(created["toolDenylist"]) == 5
    assert sent["content"] == "See [a.py](file:///a.py)\nfile:///b%20c.py"
    assert sent["attachments"] == [
        {"kind": "file", "filename": "b c.py", "mimeType": "text/plain", "textContent": "pass"},
        {"kind": "image", "filename": "image", "mimeType": "image/png", "dataBase64": "cG5n"},
    ]


@in_a_loop
async def test_tool_calls_have_a_kind_a_status_and_a_diff(machine):
    async with machine.editor() as editor:
        await editor.new()
        assert await editor.prompt("tools") == "end_turn"
    cart, new = str(machine.cwd / "cart.py"), str(machine.cwd / "new.py")
    edit = {"file_path": "cart.py", "old_string": "a", "new_string": "b"}
    diff = {"type": "diff", "path": cart, "oldText": "a", "newText": "b"}
    todos = [{"content": "Test", "status": "in_progress", "priority": "high"}]
    created = {"content": [{"type": "diff", "path": new, "newText": "x"}], "locations": [{"path": new}]}
    assert editor.updates == [
        card("c1", "Edit", "edit", {}),
        card("c1", "Edit cart.py", "edit", edit, "tool_call_update", content=[diff], locations=[{"path": cart}]),
        {"sessionUpdate": "tool_call_update", "toolCallId": "c1", "status": "in_progress"},
        moved("c1", "completed", diff, content("Edited.")),
        card("c2", "Bash make", "execute", {"command": "make"}),
        moved("c2", "in_progress", content("cc")),
        moved("c2", "failed", content("exit 2")),
        card("c3", "Read", "read", {"file_path": 7}),
        moved("c3", "failed", content("Bad input")),
        card("c5", "TodoWrite", "think", {"todos": todos}),
        moved("c5", "completed"),
        {"sessionUpdate": "plan", "entries": todos},
        card("c6", "Write new.py", "edit", {"file_path": "new.py", "content": "x"}, **created),
        moved("c6", "failed", content("The call ended without a result.")),
    ]


async def fails(editor):
    raise pytest.importorskip("acp").RequestError(-32603, "The editor broke.")


async def never(editor):
    await asyncio.Event().wait()


async def cancels(editor):
    await editor.cancel()
    return picks("allow_once")


@pytest.mark.parametrize(
    ("choose", "answer"),
    [
        (picks("allow_once"), {"decision": "allow"}),
        (picks("allow_project"), fake_zcode.ALWAYS),
        (picks("deny"), {"decision": "deny", "reason": "The user did."}),
        (picks("not offered"), {"decision": "deny"}),
        ({"outcome": "cancelled"}, {"decision": "deny"}),
        (fails, {"decision": "deny"}),
        (never, {"decision": "deny"}),
        (cancels, {"decision": "deny"}),
    ],
)
@in_a_loop
async def test_permission_is_asked_once_and_denied_unless_given(machine, choose, answer):
    async with machine.editor(choose=choose, setup="approvals.ANSWER_SECONDS = 0" * (choose is never)) as editor:
        await editor.new()
        assert await editor.prompt("permission") == ("cancelled" if choose is cancels else "end_turn")
    assert machine.records(PERMISSION) == [answer]
    allowed = answer["decision"] == "allow"
    assert editor.updates == [
        card("c1", "Bash", "execute", {}),
        card("c1", "Bash rm x", "execute", {"command": "rm x"}, "tool_call_update"),
        moved("c1", "completed" if allowed else "failed", content("Removed." if allowed else "Permission was denied.")),
    ]
    if choose is not never:  # That one may be withdrawn before the client has passed it on.
        (question,) = editor.questions
        assert [option["kind"] for option in question["options"]] == ["allow_once", "allow_always", "reject_once"]
        assert (question["call"]["title"], question["call"]["content"]) == ("Bash rm x", [content("It deletes.")])


@in_a_loop
async def test_a_subagent_may_ask_but_an_unknown_session_may_not(machine):
    async with machine.editor(choose=picks("allow_once")) as editor:
        await editor.new()
        await editor.prompt("subagent")
        await editor.prompt("stranger")
    assert machine.records(PERMISSION) == [{"decision": "allow"}, {"decision": "deny"}]
    assert editor.updates == [card("c1", "Bash rm x", "execute", {"command": "rm x"}), moved("c1", "completed")]


@pytest.mark.parametrize(
    ("script", "option", "answer"),
    [
        ("question", "answer-2", {"action": "accept", "content": {"answers": {"Which one?": "Postgres"}}}),
        ("question", "skip", {"action": "decline"}),
        ("plan", "approve", {"action": "accept", "content": {"answer": "approve"}}),
        ("plan", "reject", {"action": "decline"}),
    ],
)
@in_a_loop
async def test_questions_and_plans_are_put_to_the_editor(machine, script, option, answer):
    async with machine.editor(choose=picks(option)) as editor:
        await editor.new()
        await editor.prompt(script)
    assert machine.records(QUESTION) == [answer]
    (question,) = editor.questions
    if script == "plan":
        assert question["call"]["content"] == [content("1. Do it.")]
        assert {"sessionUpdate": "current_mode_update", "currentModeId": "edit"} in editor.updates
    else:
        assert [one["name"] for one in question["options"]] == ["SQLite", "Postgres", "Do not answer"]


@in_a_loop
async def test_requests_for_the_desktop_are_refused(machine):
    async with machine.editor() as editor:
        await editor.new()
        assert await editor.prompt("host") == "end_turn"
    assert machine.records("interaction/requestOfficialMcpAuthHeaders")[0]["ok"] is False
    for method in ("interaction/requestCredentialCipher", "automation/list"):
        assert machine.records(method)[0]["code"] == -32601


@pytest.mark.parametrize(("quirk", "starts"), [("", 1), ("no-stop", 2)])
@in_a_loop
async def test_cancel_stops_the_turn_or_else_the_process(machine, quirk, starts):
    async with machine.editor(quirk, setup="session.CANCEL_SECONDS = 0" * bool(quirk)) as editor:
        await editor.load(ZCODE_SAMPLE)
        await editor.select("model", "acme/plain")
        await editor.prompt("limit")
        editor.spoken_to.clear()
        running = asyncio.ensure_future(editor.prompt("wait"))
        await editor.spoken_to.wait()
        with refused("already running"):
            await editor.prompt("quiet")
        await editor.cancel()
        assert await running == "cancelled"
        assert await editor.prompt("quiet") == "end_turn"
    assert editor.updates[-2:] == [said("Working."), said("All at once.")]
    assert len(machine.records("started")) == starts


@pytest.mark.parametrize(("script", "words"), [("background", "Mine."), ("join", "Joined.")])
@in_a_loop
async def test_a_prompt_outlasts_the_turns_of_background_work(machine, script, words):
    async with machine.editor() as editor:
        await editor.new()
        assert await editor.prompt(script) == "end_turn"
        assert editor.updates == [said(words)]


@in_a_loop
async def test_a_turn_ends_even_if_zcode_never_says_that_it_is_free(machine):
    async with machine.editor("no-release", setup="session.RELEASE_SECONDS = 0") as editor:
        await editor.new()
        assert await editor.prompt("quiet") == "end_turn"


@pytest.mark.parametrize(
    ("script", "words"), [("fail", r"401 from the provider. Incorrect API key: \[hidden\]"), ("fail_early", "failed")]
)
@in_a_loop
async def test_a_failed_turn_is_an_error_without_the_key(machine, script, words):
    async with machine.editor() as editor:
        await editor.new()
        with refused(words):
            await editor.prompt(script)
        assert await editor.prompt("quiet") == "end_turn"
    assert len(machine.records("started")) == 1


@in_a_loop
async def test_an_account_provider_gets_a_clear_error(machine):
    async with machine.editor() as editor:
        await editor.new()
        await editor.select("model", "account:zai/glm")
        with refused("ZCode account.*API-key provider"):
            await editor.prompt("hello")
    assert machine.records("interaction/requestProviderRuntimeHeaders") == [{"headersApplied": False}]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("die", r"stopped \(exit code 3\)"),
        ("endless", "line of more than 98 KiB"),
        *((script, "not its protocol") for script in ("garbage", "binary", "array", "rejected", "misshapen")),
    ],
)
@in_a_loop
async def test_death_or_nonsense_ends_the_prompt_and_the_next_session_starts_anew(machine, script, words):
    async with machine.editor(setup="server.MAX_REPLY = 100_000") as editor:
        await editor.new()
        with refused(words):
            await editor.prompt(script)
        await editor.new()
        assert await editor.prompt("quiet") == "end_turn"
    assert len(machine.records("started")) == 2
    unfinished = [
        card("c1", "Bash make", "execute", {"command": "make"}),
        moved("c1", "failed", content("The call ended without a result.")),
    ]
    assert editor.updates == unfinished * (script == "die") + [said("All at once.")]


@in_a_loop
async def test_a_misshapen_snapshot_is_an_error(machine):
    async with machine.editor("no-snapshot") as editor:
        with refused("not its protocol"):
            await editor.new()


@in_a_loop
async def test_open_sessions_keep_their_selections_in_a_new_zcode(machine):
    async with machine.editor() as editor:
        unused = (await editor.new())["sessionId"]
        await editor.load(ZCODE_SAMPLE)
        for selector, value in (("model", "acme/deep/v2"), ("thought_level", "low"), ("mode", "plan")):
            await editor.select(selector, value)
        with refused("stopped"):
            await editor.prompt("die")
        assert await editor.prompt("quiet") == "end_turn"
        assert editor.updates[-1] == said("All at once.")
        editor.session = unused
        assert await editor.prompt("quiet") == "end_turn"
    assert [call["mode"] for call in machine.calls("session/setMode")] == ["plan", "plan"]
    assert [call["thoughtLevel"] for call in machine.calls("session/setThoughtLevel")] == ["low", "low"]
    assert machine.calls("session/create")[1]["sessionId"] == unused


@in_a_loop
async def test_the_selectors_come_from_zcode(machine):
    models, modes = ["acme/plain", "acme/deep/v2", "account:zai/glm"], list(fake_zcode.MODES)
    async with machine.editor() as editor:
        opened = await editor.new()
        deep = await editor.select("model", "acme/deep/v2")
        low = await editor.select("thought_level", "low")
        await editor.agent.set_session_mode(session_id=editor.session, mode_id="yolo")
        for selector, value in (("model", "acme/gone"), ("thought_level", "max"), ("colour", "red")):
            with refused("ZCode offers|no selector"):
                await editor.select(selector, value)
        await editor.prompt("limit")
    assert selectors(opened).keys() == {"model", "mode"} and selectors(opened)["model"] == ("acme/plain", models)
    assert opened["configOptions"][0]["options"][0]["name"] == "Plain (Acme)"
    assert sorted(mode["id"] for mode in opened["modes"]["availableModes"]) == sorted(modes)
    assert selectors(deep)["model"] == ("acme/deep/v2", models)
    assert selectors(deep)["thought_level"] == ("high", ["low", "high"])
    assert selectors(low)["thought_level"][0] == "low"
    first, second, mode, third = editor.updates
    assert (selectors(first), selectors(second)) == (selectors(deep), selectors(low))
    assert (mode["currentModeId"], selectors(third)["mode"][0]) == ("yolo", "yolo")
    assert machine.calls("session/setModel")[0]["persistAsWorkspaceLastUsed"] is False


@in_a_loop
async def test_a_mode_that_does_not_take_is_an_error(machine):
    async with machine.editor("no-plan") as editor:
        await editor.new()
        with refused("accepted plan, but reports build"):
            await editor.select("mode", "plan")
    assert editor.updates == []


@pytest.mark.parametrize("quirk", ["", "old-ids"])
@in_a_loop
async def test_load_replays_what_the_user_saw(machine, quirk):
    path = str(machine.cwd / "a.py")
    edit = {"file_path": path, "old_string": "a", "new_string": "b"}
    with sample_zcode.editing(machine.home, "sess_seen") as session:
        session.create("Seen", str(machine.cwd)).reminder("For the model alone.")
        asked = session.prompt("Fix it.", session.attach("a.png", b"png"), session.attach("a.pdf", b"pdf", "text/x"))
        calls = [sample_zcode.tool("Edit", edit, "Edited.", call_id="c1")]
        calls += [sample_zcode.tool("Bash", {}, "No.", status, call_id=status) for status in ("error", "running")]
        replied = session.reply(sample_zcode.reasoning("Hmm."), "Fixing.", *calls)
        session.compact("A summary.")
        session.rewind(session.prompt("Taken back."))
        session.todos(("Test", "pending"))
    async with machine.editor(quirk) as editor:
        await editor.load("sess_seen")
    diff = {"type": "diff", "path": path, "oldText": "a", "newText": "b"}
    done = {"status": "completed", "content": [diff, content("Edited.")], "locations": [{"path": path}]}
    user = {"sessionUpdate": "user_message_chunk", "messageId": asked}
    assert editor.updates == [
        {**user, "content": text("Fix it.")},
        {**user, "content": {"type": "image", "mimeType": "image/png", "data": "cG5n"}},
        {**user, "content": text("[Attached text/x: a.pdf]")},
        {**said("Hmm.", "agent_thought_chunk"), "messageId": replied},
        {**said("Fixing."), "messageId": replied},
        card("c1", one_line(f"Edit {path}", 200), "edit", edit, **done),
        card("error", "Bash", "execute", {}, status="failed", content=[content("No.")]),
        card("running", "Bash", "execute", {}, status="failed", content=[content("The call ended without a result.")]),
        {"sessionUpdate": "plan", "entries": [{"content": "Test", "status": "pending", "priority": "medium"}]},
    ]


@in_a_loop
async def test_a_moved_session_is_listed_loaded_and_continued(machine):
    stores = [*machine.options, "--root", str(machine.samples.root)]
    assert zcode_tool.main(["dsh2zcode", "convert", DSH_SAMPLE, "--commit", "--force", *stores]) == 0
    async with machine.editor() as editor:
        (found,) = (one for one in (await editor.agent.list_sessions()).sessions if one.session_id != ZCODE_SAMPLE)
        assert selectors(await editor.load(found.session_id))["model"][0] == "unset"
        assert [update.get("title") or update["content"]["text"] for update in editor.updates] == [
            "Visitors get a 404. Find out why, and do not rename any post.",
            "I'll check the log.",
            "Bash grep 404 access.log",
            f"Edit {editor.updates[3]['rawInput']['file_path']}",
            "The link said /post/ where the folder is /posts/. It is fixed.",
        ]
        with refused("Select a model"):
            await editor.prompt("quiet")
        await editor.select("model", "acme/plain")
        assert await editor.prompt("quiet") == "end_turn"


@in_a_loop
async def test_load_refuses_an_unknown_session_and_another_folder(machine):
    async with machine.editor() as editor:
        with refused("no session sess_none"):
            await editor.load("sess_none")
        with refused("Open that folder"):
            await editor.load(ZCODE_SAMPLE, str(machine.folder))
    assert editor.updates == []

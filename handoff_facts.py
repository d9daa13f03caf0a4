"""What a session has got done and left open, worked out from its calls. No model is involved."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from handoff_constraints import constraints
from session_json import Json, text_or
from session_model import (
    PROMPT,
    ZCODE,
    Call,
    Conversation,
    Entry,
    Todo,
    calls,
    content_text,
    entry_text,
    messages,
    one_line,
    steps,
    turns,
)
from session_report import Report
from shell_words import destroys_data, mentions_destruction, simple_commands
from zcode_map import translate

TITLE = "# Handoff briefing"
ORIGINAL, CONSTRAINTS = "## Original request", "## Standing constraints (the user's own words)"
FIRST_PROMPT = (
    "Carry on from the briefing above: what is in progress first, then what is to do. Keep to its constraints."
)
ASK_FIRST = "ask before running"
_EXIT = re.compile(r"\AExit code [1-9]|^\[(?:exit code: -?[1-9]\d*|timed out|killed by signal)[^\n]*\]\s*\Z", re.M)
_TELLING = re.compile(r"error|fail|exception|denied|not found|no such|cannot|错误|失败", re.I)
_LOOKS_ONLY = {
    *(
        "ls",
        "cat",
        "pwd",
        "cd",
        "echo",
        "head",
        "tail",
        "grep",
        "rg",
        "find",
        "wc",
        "which",
        "sed",
        "sort",
        "sleep",
        "tee",
    ),
    *("diff", "test", "[", "set-location", "get-content", "get-childitem", "dir", "export", "source", "true"),
}
_GIT_LOOKS = {"status", "diff", "log", "show"}


class Claim(NamedTuple):
    ref: int
    text: str
    risky: bool = False


@dataclass
class Facts:
    original: Claim | None = None
    latest: Claim | None = None
    constraints: list[Claim] = field(default_factory=list)
    board: dict[str, list[Claim]] = field(
        default_factory=lambda: {"Done": [], "In progress": [], "To do": [], "Blocked": []}
    )
    files: list[Claim] = field(default_factory=list)
    errors: list[Claim] = field(default_factory=list)
    closed: list[Entry] = field(default_factory=list)  # Everything up to the last closed turn.


class Action(NamedTuple):
    """A call in one vocabulary, whichever client made it."""

    call: Call
    name: str
    arguments: Json

    @property
    def command(self) -> str:
        return text_or(self.arguments.get("command")) if self.name == "Bash" else ""

    @property
    def output(self) -> str:
        return content_text(self.call.result)

    def label(self) -> str:
        subject = self.command or next((value for value in self.arguments.values() if text_or(value)), "")
        return f"`{one_line(subject, 160)}`" if self.command else f"{self.call.name} {one_line(subject, 120)}".strip()

    def work(self) -> list[list[str]]:
        """The parts of a command that do more than look."""
        found = simple_commands(self.command)
        return [
            words
            for words in found
            if words[0] not in _LOOKS_ONLY and not (words[0] == "git" and _GIT_LOOKS & {*words[1:2]})
        ]

    def failed(self) -> bool:
        # DSH does not flag a shell command that fails. A search that finds nothing exits with 1, and is no error.
        text = content_text(self.call.result)
        if self.command and not self.work() and len(text) < 40 and _EXIT.search(text):
            return False
        return self.call.failed or bool(self.command and (_EXIT.match(text) or _EXIT.search(text[-200:])))


def _actions(conversation: Conversation, entries: list[Entry]) -> list[Action]:
    scratch = Report()
    if conversation.client == ZCODE:
        return [Action(call, call.name, call.arguments) for call in calls(entries)]
    return [Action(call, *translate(call, ZCODE, scratch)) for call in calls(entries)]


def _path(conversation: Conversation, action: Action) -> str:
    path, home = (text.replace("\\", "/") for text in (text_or(action.arguments.get("file_path")), conversation.cwd))
    return path.removeprefix(home.rstrip("/") + "/").removeprefix("./")


def _aim(conversation: Conversation, action: Action) -> tuple[str, frozenset[str]]:
    """What a call tried to do, and to what. A success settles the failures of its kind whose objects it covers."""
    if path := _path(conversation, action):
        return f"{'read' if action.name == 'Read' else 'change'} {path}", frozenset()
    work = action.work()
    if not work:
        return action.label(), frozenset()
    program, words = work[-1][0], [word for word in work[-1][1:] if not word.startswith(("-", ">", "2>"))]
    if re.fullmatch(r"python[\d.]*|py|uv|poetry", program) and words:  # `python -m pytest` is `pytest`.
        program, *words = words[1:] if words[0] == "run" and words[1:] else words
    if program in ("pytest", "ruff", "mypy", "eslint", "tsc", "jest", "vitest"):  # With no argument these cover all.
        return program, frozenset(words)
    named = 2 if words[:1] == ["run"] else 1
    if words[named - 1 : named] in (["test"], ["build"], ["lint"], ["check"]):
        return f"{program} {words[named - 1]}", frozenset(word for word in words[named:] if word != "./...")
    return " ".join([program, *words]), frozenset()


def _cause(output: str) -> str:
    lines = [line for line in output.splitlines() if line.strip() and not _EXIT.search(line)]
    telling = [line for line in lines if _TELLING.search(line[:400])]
    return one_line((telling or lines or [output])[-1], 200)


def _outcomes(conversation: Conversation, facts: Facts, actions: list[Action], unfinished: set[Call]) -> None:
    failures: dict[str, dict[frozenset[str], Action]] = {}
    done: dict[str, Claim] = {}
    files: dict[str, Claim] = {}
    for action in actions:
        call, path = action.call, _path(conversation, action)
        kind, objects = _aim(conversation, action)
        if not call.answered:
            continue
        if action.failed():
            failures.setdefault(kind, {})[objects] = action
            done.pop(kind, None)
            continue
        if not objects:
            failures.pop(kind, None)
        elif kind in failures:
            failures[kind] = {
                tried: failure
                for tried, failure in failures[kind].items()
                if not tried or not all(name.startswith(tuple(objects)) for name in tried)
            }
        if path and action.name in ("Edit", "Write"):
            failures.pop(f"read {path}", None)
            files.pop(path, None)
            files[path] = Claim(call.ref, path)
        if call not in unfinished and (action.work() or (path and action.name in ("Edit", "Write"))):
            done.pop(kind, None)
            started = "Started" if action.arguments.get("run_in_background") else "Ran"
            done[kind] = Claim(call.ref, f"Changed {path}" if path else f"{started} {action.label()}")
    facts.files = list(reversed(files.values()))
    facts.board["Done"] += reversed(done.values())
    for action in sorted((one for tried in failures.values() for one in tried.values()), key=lambda one: -one.call.ref):
        facts.errors.append(Claim(action.call.ref, f"{action.label()}: {_cause(action.output)}"))
        if action.call not in unfinished and (action.work() or action.name in ("Edit", "Write")):
            facts.board["Blocked"].append(
                Claim(action.call.ref, f"{action.label()} still fails", destroys_data(action.command))
            )


def _plans(conversation: Conversation, facts: Facts, actions: list[Action], end: int) -> None:
    writes = [action for action in actions if action.name == "TodoWrite" and not action.call.failed]
    todos, ref = conversation.todos, writes[-1].call.ref if writes else conversation.state_refs.get("todos", end)
    if writes and not todos and type(writes[-1].arguments.get("todos")) is list:
        items = [item for item in writes[-1].arguments["todos"] if type(item) is dict]
        todos = [Todo(text_or(item.get("content")), text_or(item.get("status"))) for item in items]
    if goal := conversation.goal:
        column = {"complete": "Done", "active": "In progress", "paused": "To do"}.get(goal.status, "Blocked")
        facts.board[column].append(
            Claim(conversation.state_refs.get("goal", end), f"Goal: {one_line(goal.objective, 400)}")
        )
    for todo in todos:
        column = {"completed": "Done", "in_progress": "In progress"}.get(todo.status, "To do")
        facts.board[column].append(
            Claim(ref, one_line(todo.content, 300), column != "Done" and mentions_destruction(todo.content))
        )


def _section(briefing: str, heading: str) -> list[str]:
    lines = briefing.partition(f"\n{heading}\n")[2].partition("\n\n## ")[0].split("\n")
    return [re.sub(r"^(- )?\[(seq |#)\d+\] |^> ?", "", line) for line in lines if line and line != "none"]


def _requests(facts: Facts, entries: list[Entry]) -> None:
    found: dict[str, Claim] = {}
    for prompt in messages(entries, PROMPT):
        text = entry_text(prompt)
        if text.startswith(TITLE):  # An earlier handoff: what it carried goes on, and its own words are not the user's.
            rules, text = _section(text, CONSTRAINTS), "\n".join(_section(text, ORIGINAL))
        else:
            rules = [] if text.startswith(FIRST_PROMPT) else list(constraints(text))
        for rule in rules:
            found.setdefault(rule, Claim(prompt.ref, rule))
        facts.latest = Claim(prompt.ref, text)
        facts.original = facts.original or facts.latest
    facts.constraints = list(found.values())


def gather(conversation: Conversation, entries: list[Entry], last_turn_open: bool) -> Facts:
    facts, actions = Facts(), _actions(conversation, entries)
    tail = turns(entries)[-1] if last_turn_open and entries else []
    facts.closed = entries[: len(entries) - len(tail)]
    _requests(facts, entries)
    _plans(conversation, facts, actions, max((entry.ref for entry in entries), default=0))
    unfinished = set(calls(tail))
    running = facts.board["In progress"]
    for prompt in messages(tail, PROMPT):
        if not entry_text(prompt).startswith(TITLE):
            running.append(
                Claim(
                    prompt.ref,
                    f"Unfinished turn: {one_line(entry_text(prompt), 200)}",
                    mentions_destruction(entry_text(prompt)),
                )
            )
    for action in reversed([action for action in actions if action.call in unfinished]):
        state = "outcome unknown" if not action.call.answered else "failed" if action.failed() else "succeeded"
        risky = state != "succeeded" and destroys_data(action.command)
        running.append(Claim(action.call.ref, f"{action.label()} ({state})", risky))
    for action in actions:
        if not action.call.answered and action.call not in unfinished and destroys_data(action.command):
            facts.board["Blocked"].append(Claim(action.call.ref, f"{action.label()} (outcome unknown)", True))
    _outcomes(conversation, facts, actions, unfinished)
    ran = {action.command.strip() for action in actions}
    for step in steps(entries)[-1:]:  # A command that the last reply only proposed.
        for proposed in re.findall(r"`([^`\n]+)`", entry_text(step)) + re.findall(
            r"(?m)^[$ ]*([a-z][^`\n]*)$", entry_text(step)
        ):
            if proposed.strip() not in ran and " " in proposed and destroys_data(proposed):
                facts.board["To do"].append(Claim(step.ref, f"Proposed: `{one_line(proposed, 160)}`", True))
    return facts

"""What a session has got done and left open, worked out from its calls. No model is involved."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from zcode_map import translate
from zcode_toolkit.base.jsonio import Json, text_or
from zcode_toolkit.base.shell import destroys_data, mentions_destruction, simple_commands
from zcode_toolkit.handoff.constraints import constraints
from zcode_toolkit.model.conversation import (
    PROMPT,
    ZCODE,
    Call,
    Conversation,
    Entry,
    Message,
    Todo,
    calls,
    content_text,
    entry_text,
    messages,
    one_line,
    steps,
    turns,
)
from zcode_toolkit.model.report import Report

TITLE = "# Handoff briefing"
ORIGINAL, CONSTRAINTS = "## Original request", "## Standing constraints (the user's own words)"
LATEST, SAME, FILES, ERRORS = "## Latest request", "(The original one.)", "## Files changed", "## Errors still open"
FIRST_PROMPT = (
    "Carry on from the briefing above: what is in progress first, then what is to do. Keep to its constraints."
)
ASK_FIRST = "ask before running"
_EXIT = re.compile(r"\AExit code [1-9]|^\[(?:exit code: -?[1-9]\d*|timed out|killed by signal)[^\n]*\]\s*\Z", re.M)
_HIDES_STATUS = re.compile(r"\||; *(?:true|echo|exit 0)")  # After a pipe or `|| true`, only the output tells.
_REPORTS_FAILURE = re.compile(
    r"\b[1-9]\d* (?:failed|failing|errors?)\b|\bFAIL(?:ED)?\b|^\w*(?:error|Error)\b.*:|npm ERR", re.M
)
_REHEARSALS = {"--version", "--help", "--dry-run", "--collect-only"}
_NEGATED = re.compile(r"(?i)\b(?:not|never|no|avoid|without|instead of)\b|n't|不|没|别|未")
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


def _only_looks(words: list[str]) -> bool:
    looks = words[0] in _LOOKS_ONLY or (words[0] == "git" and bool(_GIT_LOOKS & {*words[1:2]}))
    return (looks and "-delete" not in words) or bool(_REHEARSALS & {*words})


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
        return (
            f"`{one_line(subject, 1000 if destroys_data(self.command) else 160)}`"
            if self.command
            else f"{self.call.name} {one_line(subject, 120)}".strip()
        )

    def work(self) -> list[list[str]]:
        """The parts of a command that do more than look."""
        return [words for words in simple_commands(self.command) if not _only_looks(words)]

    def failed(self) -> bool:
        # DSH does not flag a shell command that fails. A search that finds nothing exits with 1, and is no error.
        text = content_text(self.call.result)
        if self.command and not self.work() and len(text) < 40 and _EXIT.search(text):
            return False
        if self.call.failed or not self.command:
            return self.call.failed
        hidden = _HIDES_STATUS.search(self.command) and self.work() and _REPORTS_FAILURE.search(text[-2000:])
        return bool(_EXIT.match(text) or _EXIT.search(text[-200:]) or hidden)


def _actions(conversation: Conversation, entries: list[Entry]) -> list[Action]:
    scratch = Report()
    if conversation.client == ZCODE:
        return [Action(call, call.name, call.arguments) for call in calls(entries)]
    return [Action(call, *translate(call, ZCODE, scratch)) for call in calls(entries)]


def _path(conversation: Conversation, action: Action) -> str:
    path, home = (text.replace("\\", "/") for text in (text_or(action.arguments.get("file_path")), conversation.cwd))
    return path.removeprefix(home.rstrip("/") + "/").removeprefix("./")


Aim = tuple[str, frozenset[str]]


def _aims(conversation: Conversation, action: Action) -> list[Aim]:
    """What a call tried to do, and to what. A success settles the failures of its kind whose objects it covers."""
    if path := _path(conversation, action):
        return [(f"{'read' if action.name == 'Read' else 'change'} {path}", frozenset())]
    if not action.work() or "<<" in action.command:  # A script is only ever the same as itself.
        return [(action.command or action.label(), frozenset())]
    found, folder = [], ""
    for words in simple_commands(action.command):
        if words[0] in ("cd", "set-location") and len(words) > 1:
            folder = next((word for word in words[1:] if not word.startswith("-")), "").replace("\\", "/").rstrip("/")
            folder = folder.removeprefix(conversation.cwd.replace("\\", "/")).removeprefix(".").lstrip("/")
        elif not _only_looks(words):
            kind, objects = _command_aim(
                words[0], [word for word in words[1:] if not word.startswith(("-", ">", "2>"))]
            )
            found.append((f"{folder}: {kind}", frozenset(objects)))
    return found


def _command_aim(program: str, words: list[str]) -> tuple[str, list[str]]:
    if re.fullmatch(r"python[\d.]*|py|uv|poetry", program) and words:  # `python -m pytest` is `pytest`.
        program, *words = words[1:] if words[0] == "run" and words[1:] else words
    if program in ("pytest", "ruff", "mypy", "eslint", "tsc", "jest", "vitest"):  # With no argument these cover all.
        return program, words
    named = 2 if words[:1] == ["run"] else 1
    if words[named - 1 : named] in (["test"], ["build"], ["lint"], ["check"]):
        return f"{program} {words[named - 1]}", [word for word in words[named:] if word != "./..."]
    return " ".join([program, *(words[:1] if words[:1] == ["commit"] else words)]), []


def _settle(failures: dict[str, dict[frozenset[str], Action]], kind: str, objects: frozenset[str]) -> None:
    if not objects:
        failures.pop(kind, None)
    elif tried := failures.get(kind):
        for names in {objects, *islice(reversed(tried), 50)}:
            if names and all(name.startswith(tuple(objects)) for name in names):
                tried.pop(names, None)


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
        aims = _aims(conversation, action)
        kind, objects = aims[-1]
        if not call.answered:
            continue
        if action.failed():
            failures.setdefault(kind, {})[objects] = action
            done.pop(kind, None)
            continue
        for aim in () if action.arguments.get("run_in_background") else aims:
            _settle(failures, *aim)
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
    """The items under a heading of an earlier briefing."""
    body = re.split(r"\n\n?#{2,3} |\n- and \d+ more", briefing.partition(f"\n{heading}\n")[2])[0]
    return [item.replace("\n> ", "\n") for item in re.split(r"(?:^|\n)(?:- )?\[(?:seq |#)\d+\] ", body)[1:]]


def _requests(facts: Facts, entries: list[Entry]) -> None:
    found: dict[str, Claim] = {}
    for prompt in messages(entries, PROMPT):
        text = entry_text(prompt)
        if text.startswith(TITLE):  # An earlier handoff: what it carried goes on, and its own words are not the user's.
            rules = _section(text, CONSTRAINTS)
            facts.original = facts.original or Claim(prompt.ref, "".join(_section(text, ORIGINAL)))
            text = "".join(_section(text, LATEST)).replace(SAME, facts.original.text)
        elif text == FIRST_PROMPT:
            continue
        else:
            rules = list(constraints(text))
        for rule in rules:  # In the order of their last mention, since a later rule overrides an earlier one.
            found.pop(rule, None)
            found[rule] = Claim(prompt.ref, rule)
        facts.latest = Claim(prompt.ref, text)
        facts.original = facts.original or facts.latest
    facts.constraints = list(found.values())


def _inherit(facts: Facts, briefing: Message, actions: list[Action]) -> None:
    """What an earlier briefing listed still stands, unless this session has its own todos, or has made it succeed."""
    text, own_todos = entry_text(briefing), any(action.name == "TodoWrite" for action in actions)
    succeeded = {action.label() for action in actions if action.call.answered and not action.failed()}
    lists = {
        FILES: facts.files,
        ERRORS: facts.errors,
        **{f"### {column}": claims for column, claims in facts.board.items()},
    }
    for heading, claims in lists.items():
        known = {claim.text for claim in claims}
        for item in () if own_todos and heading in ("### In progress", "### To do") else _section(text, heading):
            words = item.removesuffix(f" ({ASK_FIRST})")
            if words not in known and re.split(r": | still fails| \(outcome", words)[0] not in succeeded:
                claims.append(Claim(briefing.ref, words, words != item))


def _proposed(reply: str) -> Iterator[str]:
    """Commands that a reply offers, in a code block or in a sentence that does not rule them out."""
    for index, piece in enumerate(reply.split("```")):
        if index % 2:
            yield from (line.lstrip("$ ") for line in piece.splitlines()[1:])
        else:
            for sentence in re.split(r"\n|[.!?] |[。！？]", piece):
                yield from () if _NEGATED.search(re.sub("`[^`]*`", "", sentence)) else re.findall("`([^`]+)`", sentence)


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
    for prompt in messages(entries, PROMPT)[:1]:
        if entry_text(prompt).startswith(TITLE):
            _inherit(facts, prompt, actions)
    ran = {action.command.strip() for action in actions}
    for step in steps(entries)[-1:]:  # A command that the last reply only proposed.
        for proposed in _proposed(entry_text(step)):
            if proposed.strip() not in ran and " " in proposed and destroys_data(proposed):
                facts.board["To do"].append(Claim(step.ref, f"Proposed: `{one_line(proposed, 1000)}`", True))
    return facts

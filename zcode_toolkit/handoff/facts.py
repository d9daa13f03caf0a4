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
ORIGINAL = "## Original request"
LATEST = "## Latest request"
SAME = "(The original one.)"
CONSTRAINTS = "## Standing constraints (the user's own words)"
FILES = "## Files changed"
ERRORS = "## Errors still open"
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
    "ls", "cat", "pwd", "cd", "echo", "head", "tail", "grep", "rg", "find", "wc", "which", "sed", "sort", "sleep",
    "tee", "diff", "test", "[", "set-location", "get-content", "get-childitem", "dir", "export", "source", "true",
}  # fmt: skip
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
    if not _REHEARSALS.isdisjoint(words):
        return True
    git_looks = words[0] == "git" and len(words) > 1 and words[1] in _GIT_LOOKS
    return (words[0] in _LOOKS_ONLY or git_looks) and "-delete" not in words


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
        if self.command:
            longest = 1000 if destroys_data(self.command) else 160
            return f"`{one_line(self.command, longest)}`"
        subject = next((value for value in self.arguments.values() if text_or(value)), "")
        return f"{self.call.name} {one_line(subject, 120)}".strip()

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
    path = text_or(action.arguments.get("file_path")).replace("\\", "/")
    home = conversation.cwd.replace("\\", "/")
    return path.removeprefix(home.rstrip("/") + "/").removeprefix("./")


class Aim(NamedTuple):
    """What a call tried to do, and to what. No objects means everything of that kind."""

    kind: str
    objects: frozenset[str] = frozenset()


_Failures = dict[str, dict[frozenset[str], Action]]  # By the kind of their aim, then by its objects.


def _aims(conversation: Conversation, action: Action) -> list[Aim]:
    if path := _path(conversation, action):
        verb = "read" if action.name == "Read" else "change"
        return [Aim(f"{verb} {path}")]
    if not action.work() or "<<" in action.command:  # A script is only ever the same as itself.
        return [Aim(action.command or action.label())]
    found = []
    folder = ""  # Relative to the session's directory.
    for words in simple_commands(action.command):
        if words[0] in ("cd", "set-location") and len(words) > 1:
            folder = next((word for word in words[1:] if not word.startswith("-")), "").replace("\\", "/").rstrip("/")
            folder = folder.removeprefix(conversation.cwd.replace("\\", "/")).removeprefix(".").lstrip("/")
        elif not _only_looks(words):
            operands = [word for word in words[1:] if not word.startswith(("-", ">", "2>"))]
            aim = _command_aim(words[0], operands)
            found.append(Aim(f"{folder}: {aim.kind}", aim.objects))
    return found


def _command_aim(program: str, words: list[str]) -> Aim:
    if re.fullmatch(r"python[\d.]*|py|uv|poetry", program) and words:  # `python -m pytest` is `pytest`.
        if words[0] == "run" and len(words) > 1:
            words = words[1:]
        program, *words = words
    if program in ("pytest", "ruff", "mypy", "eslint", "tsc", "jest", "vitest"):  # With no argument these cover all.
        return Aim(program, frozenset(words))
    task = words[1:] if words[:1] == ["run"] else words  # `npm run test` is `npm test`.
    if task and task[0] in ("test", "build", "lint", "check"):
        return Aim(f"{program} {task[0]}", frozenset(task[1:]) - {"./..."})
    if words[:1] == ["commit"]:  # A second try may have another message.
        return Aim(f"{program} commit")
    return Aim(" ".join([program, *words]))


def _settle(failures: _Failures, success: Aim) -> None:
    """A success settles the failures that it covers: `pytest tests` settles `pytest tests/a.py`, but not `pytest`."""
    if not success.objects:
        failures.pop(success.kind, None)
    elif tried := failures.get(success.kind):
        for names in {success.objects, *islice(reversed(tried), 50)}:  # The newest only, to bound the cost.
            if names and all(name.startswith(tuple(success.objects)) for name in names):
                tried.pop(names, None)


def _cause(output: str) -> str:
    lines = [line for line in output.splitlines() if line.strip() and not _EXIT.search(line)]
    telling = [line for line in lines if _TELLING.search(line[:400])]
    return one_line((telling or lines or [output])[-1], 200)


def _outcomes(conversation: Conversation, facts: Facts, actions: list[Action], unfinished: set[Call]) -> None:
    failures: _Failures = {}
    # Both are in the order of their last mention, so a key is popped before it is set again.
    done: dict[str, Claim] = {}
    files: dict[str, Claim] = {}
    for action in actions:
        call = action.call
        if not call.answered:
            continue
        aims = _aims(conversation, action)
        kind, objects = aims[-1]
        if action.failed():
            failures.setdefault(kind, {})[objects] = action
            done.pop(kind, None)
            continue
        in_background = action.arguments.get("run_in_background")
        if not in_background:  # Starting a job proves nothing.
            for aim in aims:
                _settle(failures, aim)
        path = _path(conversation, action)
        changed_file = bool(path) and action.name in ("Edit", "Write")
        if changed_file:
            failures.pop(f"read {path}", None)
            files.pop(path, None)
            files[path] = Claim(call.ref, path)
        if call not in unfinished and (action.work() or changed_file):
            done.pop(kind, None)
            verb = "Started" if in_background else "Ran"
            done[kind] = Claim(call.ref, f"Changed {path}" if path else f"{verb} {action.label()}")
    facts.files = list(reversed(files.values()))
    facts.board["Done"] += reversed(done.values())
    still_failing = [action for tried in failures.values() for action in tried.values()]
    for action in sorted(still_failing, key=lambda action: -action.call.ref):
        facts.errors.append(Claim(action.call.ref, f"{action.label()}: {_cause(action.output)}"))
        if action.call not in unfinished and (action.work() or action.name in ("Edit", "Write")):
            risky = destroys_data(action.command)
            facts.board["Blocked"].append(Claim(action.call.ref, f"{action.label()} still fails", risky))


def _plans(conversation: Conversation, facts: Facts, actions: list[Action], end: int) -> None:
    writes = [action for action in actions if action.name == "TodoWrite" and not action.call.failed]
    todos = conversation.todos
    ref = writes[-1].call.ref if writes else conversation.state_refs.get("todos", end)
    if writes and not todos and type(writes[-1].arguments.get("todos")) is list:
        items = [item for item in writes[-1].arguments["todos"] if type(item) is dict]
        todos = [Todo(text_or(item.get("content")), text_or(item.get("status"))) for item in items]
    if goal := conversation.goal:
        column = {"complete": "Done", "active": "In progress", "paused": "To do"}.get(goal.status, "Blocked")
        goal_ref = conversation.state_refs.get("goal", end)
        facts.board[column].append(Claim(goal_ref, f"Goal: {one_line(goal.objective, 400)}"))
    for todo in todos:
        column = {"completed": "Done", "in_progress": "In progress"}.get(todo.status, "To do")
        risky = column != "Done" and mentions_destruction(todo.content)
        facts.board[column].append(Claim(ref, one_line(todo.content, 300), risky))


def _section(briefing: str, heading: str) -> list[str]:
    """The items under a heading of an earlier briefing."""
    after = briefing.partition(f"\n{heading}\n")[2]
    body = re.split(r"\n\n?#{2,3} |\n- and \d+ more", after)[0]
    items = re.split(r"(?:^|\n)(?:- )?\[(?:seq |#)\d+\] ", body)[1:]  # Each starts with a pointer, as `- [#12] `.
    return [item.replace("\n> ", "\n") for item in items]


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
    text = entry_text(briefing)
    own_todos = any(action.name == "TodoWrite" for action in actions)
    succeeded = {action.label() for action in actions if action.call.answered and not action.failed()}
    lists = {
        FILES: facts.files,
        ERRORS: facts.errors,
        **{f"### {column}": claims for column, claims in facts.board.items()},
    }
    for heading, claims in lists.items():
        if own_todos and heading in ("### In progress", "### To do"):
            continue
        known = {claim.text for claim in claims}
        for item in _section(text, heading):
            words = item.removesuffix(f" ({ASK_FIRST})")
            label = re.split(r": | still fails| \(outcome", words)[0]
            if words not in known and label not in succeeded:
                claims.append(Claim(briefing.ref, words, risky=words != item))


def _proposed(reply: str) -> Iterator[str]:
    """Commands that a reply offers, in a code block or in a sentence that does not rule them out."""
    for index, piece in enumerate(reply.split("```")):
        if index % 2 == 1:  # Inside a code block, whose first line names its language.
            yield from (line.lstrip("$ ") for line in piece.splitlines()[1:])
        else:
            for sentence in re.split(r"\n|[.!?] |[。！？]", piece):
                prose = re.sub("`[^`]*`", "", sentence)
                if not _NEGATED.search(prose):
                    yield from re.findall("`([^`]+)`", sentence)


def _in_progress(tail: list[Entry], actions: list[Action]) -> Iterator[Claim]:
    """The prompts of the unfinished turn, then its calls, newest first."""
    for prompt in messages(tail, PROMPT):
        text = entry_text(prompt)
        if not text.startswith(TITLE):
            yield Claim(prompt.ref, f"Unfinished turn: {one_line(text, 200)}", mentions_destruction(text))
    for action in reversed(actions):
        if not action.call.answered:
            state = "outcome unknown"
        elif action.failed():
            state = "failed"
        else:
            state = "succeeded"
        risky = state != "succeeded" and destroys_data(action.command)
        yield Claim(action.call.ref, f"{action.label()} ({state})", risky)


def gather(conversation: Conversation, entries: list[Entry], last_turn_open: bool) -> Facts:
    facts = Facts()
    actions = _actions(conversation, entries)
    tail = turns(entries)[-1] if last_turn_open and entries else []
    facts.closed = entries[: len(entries) - len(tail)]
    _requests(facts, entries)
    _plans(conversation, facts, actions, max((entry.ref for entry in entries), default=0))
    unfinished = set(calls(tail))
    facts.board["In progress"] += _in_progress(tail, [action for action in actions if action.call in unfinished])
    for action in actions:
        if not action.call.answered and action.call not in unfinished and destroys_data(action.command):
            facts.board["Blocked"].append(Claim(action.call.ref, f"{action.label()} (outcome unknown)", risky=True))
    _outcomes(conversation, facts, actions, unfinished)
    prompts = messages(entries, PROMPT)
    if prompts and entry_text(prompts[0]).startswith(TITLE):
        _inherit(facts, prompts[0], actions)
    if replies := steps(entries):  # A command that the last reply only proposed.
        last = replies[-1]
        ran = {action.command.strip() for action in actions}
        for proposed in _proposed(entry_text(last)):
            if proposed.strip() not in ran and " " in proposed and destroys_data(proposed):
                facts.board["To do"].append(Claim(last.ref, f"Proposed: `{one_line(proposed, 1000)}`", risky=True))
    return facts

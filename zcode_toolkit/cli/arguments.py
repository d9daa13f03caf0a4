"""Every command's arguments. Imports nothing heavy, so that `--help` is instant."""

from __future__ import annotations

import argparse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NAME = "an id, the start of one, or any unique part of a title"
_SOURCE = "a session in the store, a session folder, a log file, an export zip or an unzipped export"
_EXPERIMENTAL = "Experimental: it has not been run against a real ZCode."


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _positive(text: str) -> int:
    if not _count(text):
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def _filled(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it must not be empty")
    return text


def _mapping(text: str) -> tuple[str, str]:
    old, _, new = text.partition("=")
    if not (old and new):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form OLD=NEW")
    return old, new


def _date(text: str) -> int:
    from datetime import datetime

    try:
        return int(datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp() * 1000)
    except (ValueError, OSError, OverflowError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a date such as 2026-03-31") from None


def _switch(text: str) -> dict[str, Any]:
    return {"action": "store_true", "help": text}


def _value(name: str, text: str, kind: Any = _filled, **more: Any) -> dict[str, Any]:
    return {"metavar": name, "help": text, "type": kind, **more}


_OPTIONS = {
    "--all": _switch("every session that fits --workspace and --since"),
    "--apply": {"action": "store_true", "dest": "commit", "help": "the same as --commit"},
    "--backup-to": _value("DIR", "a folder outside the store, for the copy", required=True),
    "--budget": _value("TOKENS", "a budget for the live context, in place of --fidelity", _positive),
    "--check": _switch("only say how full the context is; needs --window"),
    "--commit": _switch("write it; without this you get a preview"),
    "--compression": {
        "choices": ["zstd", "none"],
        "help": "default: the store's kind; the other kind goes only to --out-dir",
    },
    "--copy": _switch("make another copy of a session that is already there"),
    "--cwd": _value("PATH", "the directory that the new session works in"),
    "--drop-reasoning": _switch("leave the model's reasoning out"),
    "--dry-run": _switch("only say what would be done"),
    "--fidelity": {
        "choices": ["lean", "resume", "balanced", "rich", "full"],
        "help": "about 30k, 60k, 120k or 400k tokens of live context, or no cut (default into ZCode: balanced)",
    },
    "--force": _switch("write even though a running client has the session loaded, or may have"),
    "--from": {
        "choices": ["zcode", "dsh"],
        "dest": "side",
        "help": "make a fresh twin of this side, and leave the other behind",
    },
    "--harness-check": _switch(
        "also replay it through DSH's own reader, and print what the model would see (needs Node 20)"
    ),
    "--html": _value("FILE", "also write a self-contained report"),
    "--ignite": _switch("leave a first prompt queued, so that a DSH target starts work when resumed"),
    "--keep": _value("DIR", "leave the sample stores in this new folder, and print commands to try on them"),
    "--keep-backups": _value("N", "how many of our own snapshots to keep (default: 5)", _positive, default=5),
    "--keep-reasoning": _switch("carry the model's reasoning into ZCode too"),
    "--limit": _value("N", "only the newest N", _positive),
    "--list-backups": _switch("list the snapshots"),
    "--live-only": _switch("leave out the turns that were compacted away"),
    "--map-cwd": _value(
        "OLD=NEW", "move directories under OLD to NEW; may be repeated", _mapping, action="append", default=[]
    ),
    "--merge": _switch("if both twins have gone on, give each the other's new turns"),
    "--model": _value("M", "default: into DSH, the model of each message; into ZCode, the one you used last"),
    "--new-session": _switch("make a new session (the default)"),
    "--no-backup": _switch("take no snapshot of ZCode's database first"),
    "--no-history": _switch("keep the prompts out of ZCode's input history"),
    "--out-dir": _value("DIR", "leave preview.txt here, and for DSH the log; needs no --commit"),
    "--out-id": _value("ID", "the new session's id"),
    "--overwrite": _switch("replace the session that is there, keeping a backup"),
    "--page": _value("N", "which page of long output (default: 1)", _positive, default=1),
    "--provider": _value("P", "the provider of --model"),
    "--purge": _value("latest|NAME", "restore this one session from a snapshot"),
    "--remove": _switch("take it out again"),
    "--salvage": _switch("keep all that can be read of a session whose damage cannot be mended"),
    "--search": _value("TEXT", "list the places that hold this text, in any case"),
    "--seq": _value("N", "print the message or tool result at this pointer", _count),
    "--session": _value("ID", "add to this existing ZCode session", dest="into"),
    "--since": _value("DATE", "with --all: only sessions updated since then, such as 2026-03-31", _date),
    "--stand-in": _switch("also give an unanswered call a result that is marked as a stand-in"),
    "--title": _value("T", "the new session's title"),
    "--to": {"choices": ["dsh", "zcode"], "help": "the client of the new session (default: the same one)"},
    "--verbose": _switch("also print the whole report"),
    "--window": _value("TOKENS", "the model's context window", _positive),
    "--workspace": _value("PATH", "with --all: only the sessions of this directory"),
    "--zcode-check": _switch(f"also have your own ZCode resume a scratch copy of it. {_EXPERIMENTAL}"),
}
_EVERYWHERE = {
    "--db": _value("PATH", "ZCode's session database, or its .zcode folder"),
    "--root": _value("PATH", "DSH's home, or its sessions folder"),
    "--asar": _value("PATH", "the DSH desktop's app.asar, for --harness-check"),
    "--json": _switch("print the result as JSON"),
    "--debug": _switch("after an error, also print its traceback"),
}
_BULK = "--all --workspace --since --map-cwd"
_SAFETY = "--force --no-backup --keep-backups"


def _add_shared(parser: argparse.ArgumentParser) -> None:
    """These work before or after the subcommand, so no level may overwrite another's value with a default."""
    group = parser.add_argument_group("stores and output")
    for name, settings in _EVERYWHERE.items():
        group.add_argument(name, default=argparse.SUPPRESS, **settings)


def _command(
    parent: Any, name: str, run: str, text: str, subject: tuple[str, str] | None = None, options: str = "", **own: Any
) -> None:
    """`run` is module:function in this room, imported only if it is chosen. `subject` may end in ? or *, as for nargs.

    Options joined by | exclude each other. `own` rewords an option.
    """
    parser = parent.add_parser(name, help=text, description=text, allow_abbrev=False)
    parser.set_defaults(run=f"zcode_toolkit.cli.{run}", parser=parser)
    if subject:
        shown = subject[0].rstrip("?*")
        count = {"nargs": subject[0][-1]} if shown != subject[0] else {}
        parser.add_argument("name", metavar=shown, help=subject[1], type=_filled, **count)
    for choice in options.split():
        group = parser.add_mutually_exclusive_group() if "|" in choice else parser
        for flag in choice.split("|"):
            group.add_argument(flag, **{**_OPTIONS[flag], **own.get(flag[2:].replace("-", "_"), {})})
    _add_shared(parser)


def _group(parent: Any, name: str, text: str) -> Any:
    parser = parent.add_parser(name, help=text, description=text, allow_abbrev=False)
    _add_shared(parser)
    return parser.add_subparsers(required=True, metavar="COMMAND")


def _zcode2dsh(group: Any) -> None:
    session, shaping = (
        ("SESSION", _NAME),
        "--cwd --out-id --provider --model --drop-reasoning --live-only --copy --overwrite",
    )
    _command(
        group,
        "list",
        "lists:zcode_sessions",
        "list ZCode's sessions",
        None,
        "--limit --cwd",
        cwd={"help": "only this directory's"},
    )
    _command(
        group,
        "inspect",
        "inspect:zcode_session",
        "show a session, and what an export would change",
        session,
        f"{shaping} --map-cwd",
    )
    options = f"{shaping} --compression --salvage --out-dir {_BULK} --force --commit"
    _command(group, "export", "copy:export", "copy a session into DSH", ("SESSION?", _NAME), options)
    subject = ("SESSION|FILE", "a DSH session or log, or the ZCode session that it was exported from")
    _command(
        group,
        "verify",
        "verify:dsh_log",
        "check a DSH log by the loader's rules",
        subject,
        "--harness-check",
    )
    forced = {"help": "undo it even if it was continued since; a copy is kept"}
    _command(
        group,
        "rollback",
        "rollback:from_dsh",
        "undo our last write into a DSH session",
        session,
        "--dry-run --force",
        force=forced,
    )


def _dsh2zcode(group: Any) -> None:
    _command(
        group,
        "list",
        "lists:dsh_sessions",
        "list DSH's sessions",
        None,
        "--limit --cwd",
        cwd={"help": "only this directory's"},
    )
    _command(
        group,
        "inspect",
        "inspect:dsh_session",
        "show a log's compactions and live conversation",
        ("SOURCE", _SOURCE),
        "--salvage",
    )
    options = (
        "--new-session|--session --cwd --title --fidelity --budget --keep-reasoning --live-only --no-history "
        f"--provider --model --copy --salvage --out-dir {_BULK} {_SAFETY} --commit"
    )
    _command(
        group,
        "convert",
        "copy:convert",
        "copy a session into ZCode",
        ("SOURCE?", _SOURCE),
        options,
    )
    _command(
        group,
        "verify",
        "verify:zcode_session",
        "check a ZCode session by ZCode's strict rules",
        ("SESSION", _NAME),
        "--zcode-check",
    )
    forced = {"help": "undo it even if ZCode has it loaded, or it was continued since; a copy is then kept"}
    text, options = "undo our last write into a ZCode session", "--dry-run --force --list-backups|--purge"
    _command(group, "rollback", "rollback:from_zcode", text, ("SESSION?", _NAME), options, force=forced)


def _dsh(group: Any) -> None:
    root = ("ROOT?", "DSH's home or its sessions folder (default: the store)")
    _command(group, "scan", "repair:scan", "find the damage in a store", root, "--html")
    _command(
        group,
        "scan-file",
        "repair:scan_file",
        "find the damage in one log",
        ("FILE", "a log file"),
        "--html",
    )
    subject, options = (
        ("FILE|SESSION?", f"a log file, or {_NAME}"),
        "--all --stand-in --salvage --map-cwd --commit|--dry-run",
    )
    _command(
        group,
        "repair",
        "repair:repair",
        "make a log open again, keeping the original",
        subject,
        options,
        all={"help": "every log in the store"},
    )
    text = "copy the store and verify the copy, then repair every log that can be"
    _command(group, "safeguard", "repair:safeguard", text, root, "--backup-to --stand-in --salvage --commit --apply")
    _command(
        group,
        "watch",
        "watch:watch",
        "follow live logs, and report a bad record as it is written",
        root,
    )
    subject = ("FILE|SESSION|ROOT?", "a log file, a session, or a whole store (default: the store)")
    _command(group, "blame", "watch:blame_command", "say whether the agent caused a sudden stop", subject)


def build(version: str, words: list[str]) -> argparse.ArgumentParser:
    """A group's commands are defined only if `words` name the group: argparse is slow to set up."""
    parser = argparse.ArgumentParser(
        prog="zcode-tool",
        description="Carry a session between ZCode and DeepSeek Harness (DSH), and back again.",
        epilog="With no command, it shows this project's conversations. switch, undo and rollback act at once; nothing "
        "else writes without --commit. To try it with neither client: zcode-tool selftest --keep samples",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"zcode-tool {version}")
    commands = parser.add_subparsers(metavar="COMMAND")
    _add_shared(parser)
    parser.set_defaults(
        db=None, root=None, asar=None, json=False, debug=False, run="zcode_toolkit.cli.switch:overview", parser=parser
    )
    either = f"of either client: {_NAME}"
    shaping = (
        "--cwd --fidelity --budget --keep-reasoning|--drop-reasoning --live-only --no-history --provider --model "
        f"--map-cwd {_SAFETY}"
    )
    text = "carry on in the other client: make the twin or bring it up to date, at once"
    subject = ("SESSION*", f"{_NAME} (default: the one that this runs in, else this project's last)")
    to = {"help": "the client to go on in (default: the one where it was not last worked on)"}
    _command(commands, "switch", "switch:switch", text, subject, f"--to --dry-run --verbose {shaping}", to=to)
    forced = {"help": "undo it even if it was continued since, or ZCode has it loaded; a copy is kept"}
    text = "take back the last command that wrote"
    _command(commands, "undo", "rollback:undo", text, None, "--dry-run --force", force=forced)
    text = "let a switch reach a running client, and be made from inside it"
    _command(commands, "setup", "setup:setup", text, None, "--remove --commit")
    commands.choices["setup"].add_argument("client", nargs="?", choices=["dsh", "zcode"], help="default: both")
    options = f"--from|--merge --all --workspace {shaping} --commit"
    text = "continue one conversation in either client: add what is new to its twin"
    _command(
        commands,
        "sync",
        "sync:sync",
        text,
        ("SESSION?", either),
        options,
        all={"help": "every linked pair"},
    )
    for name, text, define in (
        ("zcode2dsh", "move sessions from ZCode to DSH", _zcode2dsh),
        ("dsh2zcode", "move sessions from DSH to ZCode", _dsh2zcode),
        ("dsh", "find and mend the logs that DSH refuses to open", _dsh),
    ):
        group = _group(commands, name, text)
        if name in words:
            define(group)
    options = f"--to --budget --cwd --out-id --out-dir --ignite --check --window {_SAFETY} --commit"
    chars = {"metavar": "CHARS", "help": "the briefing's greatest length (default: 14000)"}
    text = "start a fresh session from a briefing on a long one"
    _command(commands, "handoff", "handoff:handoff", text, ("SESSION", either), options, budget=chars)
    text = "look up a message or a tool result, whole"
    _command(commands, "recall", "handoff:recall", text, ("SESSION", either), "--seq|--search --page")
    _command(commands, "doctor", "doctor:doctor", "check this machine's set-up")
    _command(
        commands,
        "selftest",
        "selftest:selftest",
        "make a round trip on sample stores",
        None,
        "--keep",
    )
    _command(
        commands,
        "acp",
        "acp:serve",
        f"let an editor drive ZCode over the Agent Client Protocol. {_EXPERIMENTAL}",
    )
    return parser

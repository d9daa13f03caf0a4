"""What a shell command really runs, in bash, PowerShell or cmd: `grep kill` kills nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""(?P<note>(?<!\S)\#[^\n]*)|(?P<redirect>\d?>&\d)|(?P<end>[;&|\n(){}`]|\$\()|(?:'[^']*'|"(?:\\.|[^"\\])*"|[^\s;&|(){}`$]|\$(?!\())+"""
)
_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)")
_WRAPPERS = {
    *("sudo", "doas", "env", "nohup", "time", "timeout", "nice", "setsid", "exec", "xargs", "command", "npx", "start"),
    *("if", "then", "else", "elif", "do", "while", "until", "!", "start-process"),
}
_SHELLS = {"bash", "sh", "zsh", "dash", "pwsh", "powershell", "cmd", "eval", "invoke-expression", "iex"}
_INTERPRETERS = re.compile(r"python[\d.]*|py|node|perl|ruby|osascript")
_DATABASES = {"psql", "mysql", "sqlite3", "mongosh", "mongo", "redis-cli", "sqlcmd", "clickhouse-client"}
_DEPTH = 4

_STOPS = re.compile(
    r"(?:kill(?! -(?:0|l|L|s 0)\b)|pkill(?! -0\b)|killall5?|xkill|taskkill|tskill|pskill"
    r"|stop-process|spps|kill-port|fkill"
    r"|shutdown|reboot|poweroff|halt|logoff|(?:restart|stop)-(?:computer|service)|fuser .*-\w*k\w*"
    r"|wmic .*process.* (?:delete|terminate)|tmux kill-\w+|wsl .*--(?:shutdown|terminate)"
    r"|(?:systemctl|service|launchctl|supervisorctl|pm2|sc|net|dsh|brew services)(?: \S+){0,3} "
    r"(?:restart|stop|kill|kickstart|bootout|unload|reboot)"
    r"|docker(?: compose)? (?:restart|stop|kill|down) .*(?:dsh|harness)\S*"
    r"|\S*(?:restart|stop|kill)[-_]?(?:dsh|harness|browser|chrome)\S*|\S*(?:dsh|harness)[-_](?:restart|stop)\S*)(?: |$)"
)
_STOPS_IN_CODE = re.compile(
    r"os\.kill(?:pg)?\(|process\.kill\(|\.(?:kill|terminate|closemainwindow)\(|browser\.close\(|\bquit app|\bto quit\b",
    re.I,
)
_DESTROYS = re.compile(
    r"(?:rm|rmdir|rd|del|erase|remove-item|ri|shred|truncate|mkfs\S*|wipefs|dropdb|rimraf|format \w:|clear-content"
    r"|dd .*of=\S*|find .*-delete|rsync .*--delete\S*"
    r"|git(?: -c \S+)* (?:reset .*--hard|clean .*-\w*f\w*|push .*(?:--force\S*|-f|--delete)"
    r"|checkout(?: .*)? (?:--|\.)|restore(?! --staged)"
    r"|branch -d|stash (?:drop|clear))|docker .*(?:prune|volume rm|down .*(?:-v|--volumes))"
    r"|kubectl delete|terraform destroy"
    r"|aws s3 (?:rm|rb)|\S+ .*(?:migrate reset|db:(?:drop|reset)|migrate:fresh|manage\.py flush))(?: |$)"
)
_DESTROYS_IN_CODE = re.compile(
    r"\b(?:drop\s+(?:table|database|schema|column)|truncate\s+\w|delete\s+from|flush(?:all|db)|dropdatabase|rmtree)",
    re.I,
)


def _without_heredocs(command: str) -> str:
    kept, closer = [], None
    for line in command.split("\n"):
        if closer is None:
            kept.append(line)
            closer = found[1] if (found := _HEREDOC.search(line)) else None
        elif line.strip() == closer:
            closer = None
    return "\n".join(kept)


def _program(word: str) -> str:
    return re.sub(r"\.(exe|cmd|bat|com)$", "", re.split(r"[\\/]", word)[-1].lower())


def simple_commands(command: str, depth: int = 0) -> Iterator[list[str]]:
    """Each program that would run, in lower case and without its path, followed by its arguments."""
    words: list[str] = []
    for token in _TOKEN.finditer(_without_heredocs(command) + "\n"):
        if token["end"] is None:
            words += [] if token["note"] or token["redirect"] else [token[0].strip("'\"")]
            continue
        wrapped, start = False, 0
        for word in words:
            wrapped |= _program(word) in _WRAPPERS
            if not (_program(word) in _WRAPPERS or re.match(r"\w+=", word) or (wrapped and re.match(r"-|\d", word))):
                break
            start += 1
        if start < len(words) and words[:2] != ["command", "-v"]:
            program, *arguments = _program(words[start]), *words[start + 1 :]
            yield [program, *arguments]
            if depth < _DEPTH and program in _SHELLS:
                first = next(
                    (at for at, word in enumerate(arguments) if not re.fullmatch(r"-[\w-]+|/\w|(?i:bypass)", word)), 0
                )
                yield from simple_commands(" ".join(arguments[first:]), depth + 1)
            elif depth < _DEPTH and "-exec" in arguments:
                yield from simple_commands(" ".join(arguments[arguments.index("-exec") + 1 :]), depth + 1)
        words = []


def _runs(command: str, programs: re.Pattern[str], code: re.Pattern[str]) -> bool:
    found = list(simple_commands(command))
    if any(programs.match(" ".join(words).lower()[:400]) for words in found):
        return True
    takes_code = any(
        _INTERPRETERS.fullmatch(words[0]) or words[0] in _DATABASES or words[0] == "get-process" for words in found
    )
    return bool(takes_code and code.search(command))


def stops_processes(command: str) -> bool:
    """Whether it kills a process, closes the browser, or restarts the harness or the machine."""
    return _runs(command, _STOPS, _STOPS_IN_CODE)


def code_stops_processes(code: str) -> bool:
    return bool(_STOPS_IN_CODE.search(code))


def destroys_data(command: str) -> bool:
    return _runs(command, _DESTROYS, _DESTROYS_IN_CODE) or bool(_DESTROYS_IN_CODE.match(command.strip()))


def mentions_destruction(text: str) -> bool:
    """For prose, such as a todo, in which a command may start at any word."""
    if _DESTROYS_IN_CODE.search(text):
        return True
    plain = re.sub(r"[`\"'，。：]", " ", text.lower()[:2000])
    return any(
        _DESTROYS.match(plain[word.start() : word.start() + 200])
        for word in re.finditer(r"\b(?:rm|git|docker|kubectl|terraform|dropdb|remove-item|rsync|aws|find|dd)\b", plain)
    )

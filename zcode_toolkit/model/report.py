"""The one count of everything that a move drops, shortens or changes."""

from __future__ import annotations

from collections import Counter

from zcode_toolkit.base.jsonio import Json, mend_surrogates
from zcode_toolkit.base.text import counted

PHRASES = {
    "runtime-context": "messages of the client's own runtime context left out (the target adds its own)",
    "rewound": "messages on a rewound branch left out",
    "ignored-part": "parts that the source does not send to its model left out",
    "failed-attempt": "failed or retried replies left out, as in the source",
    "blank": "blank messages left out",
    "unknown-event": "records of an unknown type left out",
    "unknown-block": "blocks of an unknown type replaced by a placeholder",
    "unanswered-call": "calls with no result given an error that says the outcome is unknown",
    "pruned-result": "tool results carried as the source had pruned them",
    "offloaded-image": "images that the source had offloaded replaced by a placeholder",
    "missing-media": "attachments whose bytes are missing replaced by a placeholder",
    "relabelled-media": "images given the type that their bytes have",
    "image-as-file": "images that the target cannot show carried as files",
    "unanswered-left": "messages that got no reply left where they are, since the twin went on",
    "taken-back": "messages that were rewound in the source taken out of the twin's context",
    "summary-moved": "summaries placed after the turns that they leave live",
    "queued-prompt": "prompts still queued in the source not moved",
    "child-not-moved": "child sessions not moved",
    "repaired": "damaged records mended in memory (the source is untouched)",
    "salvage-lost": "damaged records lost",
    "torn-tail": "half-written last records left out, as in the source",
    "reasoning-dropped": "reasoning blocks left out",
    "signature-dropped": "reasoning signatures left out (they hold only for the provider that made them)",
    "compacted-left-out": "compacted-away messages left out",
    "summary-as-note": "summaries added as plain notes, so that the session's own history stays live",
    "tail-dropped": "interrupted replies that ZCode keeps on screen but not in the context after a compaction",
    "usage-dropped": "token counts left out because they would mislead the target's context meter",
    "shortened-result": "tool results shortened to fit the budget",
    "shortened-argument": "argument strings shortened to fit the budget",
    "folded": "oldest messages folded behind a briefing to fit the budget (still there to scroll through)",
    "late-result": "results that arrived after the last sync added as notes",
    "new-directory": "notes added that tell the model where the project is now",
    "tool-name": "calls given a name that providers accept (the way back restores it)",
    "surrogate": "halves of a surrogate pair, or bytes that are not UTF-8, replaced by U+FFFD",
    "call-id": "repeated, empty or unusual call ids replaced",
    "raw-arguments": "calls whose arguments are not a JSON object keep their original text",
    "tool-renamed": "calls renamed",
    "tool-kept": "calls to tools with no counterpart keep their name",
    "argument-dropped": "arguments with no counterpart left out",
    "argument-changed": "arguments added or rewritten for the target's tool",
}
# The losses that a user should hear of even in a short report, each as a noun and what happened to it.
THAT_MATTER = {
    "unknown-block": ("block", "of an unknown type replaced"),
    "missing-media": ("attachment", "missing"),
    "child-not-moved": ("subagent", "not moved"),
    "salvage-lost": ("damaged record", "lost"),
    "compacted-left-out": ("compacted message", "left out"),
    "unanswered-left": ("unanswered message", "not carried"),
    "shortened-result": ("tool result", "shortened"),
    "shortened-argument": ("argument", "shortened"),
    "folded": ("older message", "folded behind a briefing"),
}


class Report:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.details: dict[str, dict[str, None]] = {}
        self.warnings: list[str] = []

    def count(self, code: str, detail: str = "", times: int = 1) -> None:
        if times:
            self.counts[code] += times
            if detail:
                self.details.setdefault(code, {})[detail] = None

    def copy(self) -> Report:
        other = Report()
        other.add(self)
        return other

    def add(self, other: Report) -> None:
        self.counts.update(other.counts)
        for code, names in other.details.items():
            self.details.setdefault(code, {}).update(names)
        for text in other.warnings:
            self.warn(text)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def mended(self, text: str) -> str:
        """`text` without half surrogate pairs, which are counted."""
        text, halves = mend_surrogates(text)
        if halves:
            self.count("surrogate", times=halves)
        return text

    def encoded(self, text: str) -> bytes:
        """The same as UTF-8."""
        try:
            return text.encode()
        except UnicodeEncodeError:
            return self.mended(text).encode()

    def lines(self) -> list[str]:
        lines = []
        for code, phrase in PHRASES.items():
            if code in self.counts:
                names = ", ".join(self.details.get(code, ()))
                lines.append(f"{self.counts[code]:>6}  {phrase}{': ' if names else ''}{names}")
        return lines

    def losses(self) -> list[str]:
        """Such as "2 tool results shortened"."""
        found = [(self.counts[code], noun, fate) for code, (noun, fate) in THAT_MATTER.items()]
        return [f"{counted(number, noun)} {fate}" for number, noun, fate in found if number]

    def to_json(self) -> Json:
        return {
            "counts": dict(self.counts),
            "details": {code: list(names) for code, names in self.details.items()},
            "warnings": self.warnings,
        }

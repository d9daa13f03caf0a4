"""Reading an earlier briefing, so that what it carried goes on into the next."""

from __future__ import annotations

import re

from zcode_toolkit.handoff.claims import ASK_FIRST, BOARD, GIT, LATER, STOPPED, SUMMARY

# The first release called the user's words "Standing constraints" and "Earlier prompts".
_OUTDATED = (STOPPED, GIT, BOARD, SUMMARY, "## Last exchanges")
_ITEM = re.compile(rf"(?:^|\n) *(?:- )?(?:{LATER} )?(?:\[(?:seq |#)\d+\] |(?<=- ))")  # As `- [#12] `.


class Earlier:
    def __init__(self, briefing: str) -> None:
        _, *sections = re.split(r"\n(?=#{2,3} )", re.sub(r"\n\nLeft out: .*", "", briefing))
        self._bodies = {section.partition("\n")[0]: section.partition("\n")[2] for section in sections}
        for heading in _OUTDATED:
            self.take(heading)

    def take(self, heading: str) -> list[str]:
        """The items under a heading."""
        body = re.sub(r"(?m)^(?:- and \d+ more|none)$", "", self._bodies.pop(heading, ""))
        return [item.strip().replace("\n> ", "\n") for item in _ITEM.split(body) if item.strip()]

    def take_marked(self, heading: str) -> list[tuple[str, bool]]:
        """The same, each with whether it is a command to ask about."""
        mark = f" ({ASK_FIRST})"
        return [(item.removesuffix(mark), item.endswith(mark)) for item in self.take(heading)]

    def rest(self) -> list[str]:
        """Whatever has not been taken: the user's words, and any section that they added."""
        return [item for heading in list(self._bodies) for item in self.take(heading)]

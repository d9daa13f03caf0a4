"""What the agent concluded: its words at the end of each turn, and right after a failure."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from zcode_toolkit.base.secrets import masked
from zcode_toolkit.handoff.claims import Claim
from zcode_toolkit.handoff.words import Rarity, prose, runs, sentences, terms
from zcode_toolkit.model.conversation import Call, Entry, Step, entry_text, steps

# Only for ranking. A reason is what a successor cannot get back by reading the files.
_REASONS = re.compile(
    r"(?i)because|\bso\b|\bcause|dead end|instead|turn(?:s|ed) out|decid|revert|abandon|ruled out|reject|can(?:no|')t|"
    r"won't|does(?: no|n')t|因为|所以|原因|根因|不行|放弃|改用|决定|结论|不支持|行不通"
)
_LONGEST_REPLY = 6000  # Characters that are looked at.


class _Said(NamedTuple):
    step: Step
    weight: float


def _worth_keeping(turn: list[Entry], failed: set[Call]) -> Iterator[_Said]:
    replies = steps(turn)
    spoken = [step for step in replies if entry_text(step).strip()]
    after_failure = False
    turn_failed = False
    for step in replies:
        if step in spoken[-1:]:
            yield _Said(step, 1.5 if turn_failed else 1.0)
        elif entry_text(step).strip():
            yield _Said(step, 1.3 if after_failure else 0.6)
            after_failure = False
        if any(call in failed for call in step.calls):
            after_failure = turn_failed = True


def conclusions(turns: list[list[Entry]], failed: set[Call], shown: list[str]) -> list[Claim]:
    """In order. `shown` are replies that the briefing quotes elsewhere."""
    quoted = {sentence for text in shown for sentence in sentences(text)}
    found = [said for turn in turns for said in _worth_keeping(turn, failed)]
    texts = [prose(masked(entry_text(said.step)[-_LONGEST_REPLY:])) for said in found]
    rarity = Rarity(texts)
    claims: dict[str, Claim] = {}
    for at, (said, text) in enumerate(zip(found, texts), 1):
        recency = 0.85 + 0.15 * at / len(found)
        for run in runs(text):
            if len(terms(run)) > 1 and not quoted.issuperset(sentences(" ".join(run.split()))):
                rank = rarity.of(run) * said.weight * recency * (1.5 if _REASONS.search(run) else 1.0)
                claims.pop(run, None)
                claims[run] = Claim(said.step.ref, run, rank=rank)
    return list(claims.values())

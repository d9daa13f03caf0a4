"""The user's own words: every prompt, less what was pasted and what was repeated."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from zcode_toolkit.handoff.claims import Claim
from zcode_toolkit.handoff.constraints import constraints
from zcode_toolkit.handoff.words import Rarity, prose, runs, sentences, terms
from zcode_toolkit.model.conversation import one_line

IN_ANSWER_TO = " (in answer to: "
_WHOLE = 200  # Characters. A prompt as short as this is kept in one piece.
_SHORT_ANSWER = 40
_QUESTION = 600
_TAKING_BACK = 2.0  # A rank above all others: without it, a withdrawn rule would stand.
_SMALL_TALK = terms(
    "project repo repository code codebase around familiar yourself quick tell think work job appreciated today bye "
    "熟悉 项目 代码 辛苦 今天就到这里"
)
_RULE_WORDS = terms("never always must don't dont should use touch keep make 不要 必须 一律 禁止")
_TAKES_BACK = re.compile(
    r"(?i)\b(?:scra(?:tch|p) that|never ?mind|forget (?:that|what|about)|my mind|after all)|算了|收回"
)
_BARE_ANSWER = re.compile(
    r"(?i)\W*(?:[1-9]|[a-e]|yes|no|nope|both|neither|是|要|不|不要|不用|不行)(?:\W+(?:please|thanks))?\W*"
)
_OPTION = re.compile(r"(?:^|(?<=[\s：:；;，。]))\W{0,3}(?:[Oo]ption |方案 ?)?([1-9A-Ea-e一二三四])[.)）:：、]")
_ORDINALS = ("1a一|first|former|前者", "2b二|second|latter|后者", "3c三|third", "4d四|fourth")
_PICKS_ONE = re.compile(
    r".{0,40}(?:[Oo]ption \w\b|[Tt]he (?:former|latter|(?:first|second|third|last)(?: one| option| way|\W*$))"
    r"|第[一二三四][个种]|方案 ?\w|[前后]者)"
)
_POINTS_BACK = re.compile(
    r"(?i)\W*(?:[1-9b-e]\b|a[,.)]|a$|yes|yeah|yep|no[,.]|nope|sure|both|neither|that one|ok\b"
    r"|[好是对行不]|可以|选|第|方案)"
    rf"|{_PICKS_ONE.pattern}"
)


class Prompt(NamedTuple):
    ref: int
    text: str
    asked: str = ""  # What the agent had said just before.


def states_a_task(prompt: Prompt, least_terms: int) -> bool:
    """Unlike "hi, have a look around", "go on", "phew", or the answer "2"."""
    words = prose(prompt.text)
    is_an_answer = len(words) <= _SHORT_ANSWER and _what_it_answers(words, prompt.asked)
    found = terms(words) - _SMALL_TALK
    return not is_an_answer and (len(found) > 1 or (len(found) >= least_terms and len(words.split()) > 2))


def _what_it_answers(words: str, asked: str) -> str:
    """The question with its options, if these words mean little without them."""
    if not words or not (len(words) <= _SHORT_ANSWER or _POINTS_BACK.match(words)):
        return ""
    asked = asked[-4 * _QUESTION :]
    options = list(_OPTION.finditer(asked))
    said = sentences(asked)
    questions = [at for at, sentence in enumerate(said) if sentence.rstrip("*)） ").endswith(("?", "？"))]
    is_asking = bool(questions) and questions[-1] >= len(said) - 2
    if len(options) > 1 and (questions or not terms(re.sub(r"\d", "", words)) or _POINTS_BACK.match(words)):
        texts = [asked[one.start() : other.start()] for one, other in zip(options, options[1:])]
        texts.append(asked[options[-1].start() :])
        if not terms(words) and not is_asking and not _BARE_ANSWER.fullmatch(words):  # "ok", after a numbered report.
            return ""
        chosen = _chosen(words, [option[1].lower() for option in options])
        lead = sentences(asked[: options[0].start()])[-1:]
        share = max(80, _QUESTION // len(texts))
        cut = [one_line(text, _QUESTION // 2 if at == chosen else share) for at, text in enumerate(texts[:9])]
        return " ".join([*(one_line(text, 160) for text in lead), *cut])
    if _PICKS_ONE.match(words) or (not is_asking and _BARE_ANSWER.fullmatch(words)):  # An offer in running text.
        return one_line(" ".join(said[-4:]), _QUESTION)
    if not is_asking:
        return ""
    # "Shall I?" means nothing without the sentence before it.
    return one_line(" ".join(said[max(0, questions[-1] - 1) :]), _QUESTION)


def _chosen(words: str, labels: list[str]) -> int | None:
    for names in _ORDINALS:
        marks, _, spelled = names.partition("|")
        if re.search(rf"(?i)(?<![a-z\d])[{marks}](?![a-z\d])|{spelled}", words[:60]):
            return next((at for at, label in enumerate(labels) if label in marks), None)
    return None


def _pieces(prompt: Prompt, is_request: bool) -> Iterator[Claim]:
    words = prose(prompt.text)
    rules = list(dict.fromkeys(constraints(prompt.text)))
    if question := _what_it_answers(words, prompt.asked):
        first, *rest = [words] if len(words) <= _WHOLE else runs(words)
        yield Claim(prompt.ref, f"{first}{IN_ANSWER_TO}{question})", binding=any(rule in first for rule in rules))
        words = "\n".join(rest)
        rules = [rule for rule in rules if rule not in first]
    elif rules and not is_request and len(words) <= _WHOLE and all(rule in words for rule in rules):
        yield Claim(prompt.ref, words, binding=True)
        return
    for rule in rules:
        before, found, after = words.partition(rule)
        if found:
            yield from (Claim(prompt.ref, run) for run in runs(before) if terms(run))
            words = after
        yield Claim(prompt.ref, rule, binding=True)
    yield from (Claim(prompt.ref, run) for run in runs(words) if terms(run))


def said(prompts: list[Prompt], requests: set[int]) -> list[Claim]:
    """In order. A repeat stands where it was last said, and a rule is followed by what was said of it later.

    `requests` are the prompts that the briefing quotes elsewhere. Their rules stand apart, so only those are repeated.
    """
    found: dict[str, Claim] = {}
    rarity = Rarity(prose(prompt.text) for prompt in prompts)
    for number, prompt in enumerate(prompts):  # What an earlier briefing passes on has one ref, so that is no order.
        for claim in _pieces(prompt._replace(ref=number), prompt.ref in requests):
            key = " ".join(claim.text.lower().split())
            found.pop(key, None)
            takes_back = len(claim.text) <= _WHOLE and bool(_TAKES_BACK.search(claim.text.partition(IN_ANSWER_TO)[0]))
            found[key] = claim._replace(rank=_TAKING_BACK if takes_back else rarity.of(claim.text))
    return [claim._replace(ref=prompts[claim.ref].ref) for claim in _with_afterthoughts(list(found.values()))]


def _with_afterthoughts(claims: list[Claim]) -> list[Claim]:
    """Two claims are about one thing if they share two rare words, or one that no other claim has."""
    words = [terms(claim.text.partition(IN_ANSWER_TO)[0]) - _RULE_WORDS for claim in claims]
    holders: dict[str, list[int]] = {}
    for at, found in enumerate(words):
        for term in found:
            holders.setdefault(term, []).append(at)
    ordered = []
    moved: set[int] = set()
    for at, claim in enumerate(claims):
        if at in moved:
            continue
        ordered.append(claim)
        if not claim.binding:
            continue
        shared: Counter[int] = Counter()
        for term in [term for term in words[at] if len(holders[term]) <= 4]:
            is_theirs_alone = len(holders[term]) == 2 and len(term.encode()) > 3 and len(words[at]) < 6
            for other in [other for other in holders[term] if claims[other].ref > claim.ref]:
                shared[other] += 2 if is_theirs_alone or claims[other].rank == _TAKING_BACK else 1
        enough = max(2, len(words[at]) / 4)
        if at + 1 < len(claims) and claims[at + 1].rank == _TAKING_BACK:
            shared[at + 1] += len(words[at]) + 2
        for other in sorted(other for other, count in shared.items() if count >= enough and other not in moved)[-3:]:
            moved.add(other)
            ordered.append(claims[other]._replace(binding=True, follows=True))
    return ordered

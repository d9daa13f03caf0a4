"""Finding the user's standing constraints in their prompts, by wording, in English and Chinese."""

from __future__ import annotations

import re
from collections.abc import Iterator

_LONGEST = 600  # A longer run with no full stop is pasted data; only its clauses can count.
_SENTENCE = re.compile(r".+?(?:[。！？]+[”’」）)]*|[.!?]+[\"')]*(?=\s|$)(?<!e\.g\.)(?<!i\.e\.)(?<!etc\.)(?<!vs\.)|$)")
_CLAUSE = re.compile(r"[,;:，；：(（]|\s[-–—]+\s|—|\b(?:and|but|so|then)\b|但是?|不过|而且|并且|另外|还有", re.I)
_BULLET = re.compile(r"\s*(?:[-*•·]\s+|\d{1,2}(?:[.)]\s+|[、）]))")
_PASTED = re.compile(
    r"\s*(?:>|\$ |//|/\*|#(?!#* *[A-Z\u4e00-\u9fff])|Traceback|File \"|at \S+ ?\(|E {3}|\[?\d{4}-\d\d-\d\d|npm ERR"
    r"|\[?(?:ERROR|WARN|WARNING|INFO|DEBUG|FATAL|FAILED)\b|[\w.]*(?:Error|Exception|error|fatal|warning)(?:\[\w+\])?:)"
)
_HEADING = re.compile(
    r"(?i).{0,60}?(rules?|constraints?|requirements?|conventions?|guidelines?|restrictions?|keep in mind|规则|规矩|约束|要求|约定|规范|注意|原则|限制)"
    r".{0,40}[:：]\W*$"
)
_LEAD = (
    r"^\W*(?:(?:please|pls|plz|also|just|oh|ok|okay|btw|and|note|important|remember|again|from now on|you|u|we|let'?s|"
    r"try to|i'd say|really|absolutely|definitely)\W+)*"
)
# An order is known by how its clause begins: "never push" is one, and "it never loads" is not.
_ORDER = re.compile(
    _LEAD
    + r"(?:do not|don'?t|dont|don’t|never(?! ?mind)|always|avoid|only|must|keep(?! going)|stick|stay|prefer|leave|"
    r"no(?! (?:idea|clue|luck|errors?|worries|rush|output|problem|change|difference|wait|that|it|i|the)\b) +\w|nothing|"
    r"use|make sure|ensure|stop \w+ing|refrain|hands off|preserve|maintain|follow|limit|cap|treat|assume|target|"
    r"(?:reply|answer|respond|talk|speak)\b.* in \w|ask (?:me|first|before)|check with|whenever|every time you|"
    r"(?:before|after|when|if|any ?time) (?:you|each|every|any|commit|push|delet|chang|touch|add|runn))\b",
    re.I,
)
_ANYWHERE = re.compile(
    r"\b(?:must|mustn'?t|shall|has to (?:stay|remain|be|keep|work|run)|have to (?:stay|remain|be|keep|support)|"
    r"needs? to (?:stay|remain|keep)|should(?:n'?t| not| never| always| stay| remain| only)|may not|"
    r"(?:all|every|any|each|new) [\w ]{1,30} (?:should|needs?|gets?|goes|go)|"
    r"(?:you|we) (?:can'?t|cannot|can not|can only|may only|only|don'?t use|never|always|use|are stuck|'re stuck)|"
    r"(?:can'?t|cannot) (?:change|be (?:changed|touched|modified|removed|renamed)|exceed|break)|"
    r"from (?:now|here) on|going forward|for the rest of|at all times|under no circumstances|no matter what|"
    r"off[- ]limits|not allowed|forbidden|prohibited|banned|frozen|read-?only|non-negotiable|mandatory|out of scope|"
    r"without (?:asking|my|checking|telling|changing|touching|breaking|modifying|adding)|"
    r"i (?:prefer|hate|don'?t want|do not want|never want|always want|want (?:all|every|no))|i'?d (?:rather|prefer)|"
    r"stays?|remains? (?:the same|unchanged|as)|untouched|no more than|at most|by default|as[- ]is|only$)\b",
    re.I,
)
_NOT_AN_ORDER = re.compile(
    r"(?i)\b(?:don'?t (?:know|understand|get|see|think|remember|worry)|must(?: have|'ve| be (?:a|the|some))|keeps? (?:getting|seeing))\b"
)
_CHINESE = re.compile(
    r"(?<!要)不要(?!紧)|不许|不准(?!确)|不得(?!不)|不允许|不可以|禁止|严禁|禁用|切勿|请勿|勿|(?<![特区分识级类性告差个辨鉴])别(?![的人名处])|"
    r"必须|务必|一定要|一律|统一|始终|永远|千万|绝不|绝对不|尽量|避免|保持|沿用|遵[循守]|按照|优先|记[住得]|确保|保证|"
    r"只[能用准许改允在读要写做动]|仅[限用能]|都[要得用走必]|全部用|以后|今后|往后|从现在|接下来(?:的|所有|都)|后续|每次.{0,20}[要先得都]|"
    r"[前后]先|先问|先跟我|先和我|经过?我|我确认|不[能可](?:再|随便|直接)?(?:改|动|碰|删|变|用|加|引|超|低|高|出现|提交|升|破坏|依赖|写|影响)|"
    r"不[用需]要?(?:写|加|解释|改|动)|不超过|控制在|以内|最多|上限|要兼容|得兼容|用[中英]文|我(?:不喜欢|喜欢|习惯|希望|不想|不希望)|冻结|锁[定死]|默认用"
)
_QUESTION = re.compile(r"(?:[?？]|[吗呢么][。]?)\W*$|为什么|为啥|怎么回事")
_POLITE = re.compile(
    r"(?i)\b(?:can|could|would|will) you (?:please )?(?:not|never|always|avoid|keep|stop|stick|only|make sure)\b|能不能|可不可以|好吗|行吗|可以吗"
)


def _states_a_rule(sentence: str) -> bool:
    polite = _POLITE.search(sentence)
    if polite and polite[0].isascii():
        return True
    clauses = _CLAUSE.split(sentence)
    if _QUESTION.search(sentence) and not polite:
        clauses = [clause for clause in clauses[:-1] if not _QUESTION.search(clause)]
    return any(
        (_ORDER.match(clause) or _ANYWHERE.search(clause.strip(" .!")) or _CHINESE.search(clause))
        and not _NOT_AN_ORDER.search(clause)
        for clause in clauses
    )


def constraints(prompt: str) -> Iterator[str]:
    """Whole sentences, word for word. It errs towards finding too many: a lost rule costs more than a stray line."""
    fenced = listed = False
    for line in prompt.splitlines():
        if line.lstrip().startswith(("```", "~~~")):
            fenced = fenced != (line.count("```") != 2)
        elif not (fenced or _PASTED.match(line)):
            bullet = _BULLET.match(line)
            text = line[bullet.end() if bullet else 0 :].strip()
            if bullet and listed and len(text) <= _LONGEST:  # An item under a heading such as "Rules:".
                yield text
                continue
            heading = len(text) < 120 and _HEADING.match(text)
            listed = bool(heading) or (listed and not text)
            for sentence in () if heading and len(text) < 30 else map(str.strip, _SENTENCE.findall(text)):
                pieces = [sentence] if len(sentence) <= _LONGEST else map(str.strip, re.split("[,;，；]", sentence))
                yield from (piece for piece in pieces if len(piece) <= _LONGEST and _states_a_rule(piece))

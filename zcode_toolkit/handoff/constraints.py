"""Finding the user's standing constraints in their prompts, by wording, in English and Chinese.

This only ranks the user's words where they do not all fit. It misses implied rules, and more patterns won't help.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

_LONGEST = 600  # A longer run with no full stop is pasted data; only its clauses can count.
SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!etc\.)(?<!vs\.)\s+|(?<=[。！？])(?![。！？”’」）)])")
_CLAUSE = re.compile(r"[\n,;:，；：(（]|\s[-–—]+\s|—|\b(?:and|but|so|then)\b|但是?|不过|而且|并且|另外|还有", re.I)
BULLET = re.compile(r"\s*(?:[-*•·]\s+|\d{1,2}(?:[.)]\s+|[、）]))")
PASTED = re.compile(
    r"\s*(?:>|\$ |//|/\*|#(?!#* *[A-Z\u4e00-\u9fff])|Traceback|File \"|at \S+ ?\(|E {3}|\[?\d{4}-\d\d-\d\d|npm ERR"
    r"|\[?(?:ERROR|WARN|WARNING|INFO|DEBUG|FATAL|FAILED)\b|[\w.]*(?:Error|Exception|error|fatal|warning)(?:\[\w+\])?:)"
)
_HEADING = re.compile(
    r"(?i).{0,60}?(rules?|constraints?|requirements?|conventions?|guidelines?|restrictions?|keep in mind|preferences"
    r"|规则|规矩|约束|要求|约定|规范|注意|原则|限制).{0,40}[:：]\W*$"
)
_QUOTED = re.compile(r'"[^"]{12,}"|“[^”]*”|「[^」]*」')  # Wording for the product, not for the agent.
_LEAD = (
    r"^\W*(?:(?:please|pls|plz|also|just|oh|ok|okay|btw|and|note|important|remember|again|from now on|you|u|we|"
    r"let'?s|try to|really|absolutely|definitely|fyi|reminder)\W+)*"
)
# An order is known by how its clause begins: "never push" is one, and "it never loads" is not.
_ORDER = re.compile(
    _LEAD + r"(?:do not|don['’]?t|never(?! ?mind)|always(?! \w+ed\b)|avoid|only|must|keep(?! going)|stick|stay|"
    r"prefer|leave|no(?! (?:idea|clue|luck|errors?|worries|rush|output|problem|change|difference|wait|that|it|i|the)"
    r"\b) +\w+|nothing(?! (?:happens|changed|shows|works))|use(?! \w+ to (?:find|see|check))|make sure|ensure|"
    r"(?:stop|quit) \w+ing|refrain|hands off|preserve|maintain|follow|limit|cap|treat|assume|target|match|skip|"
    r"max(?:imum)?|be (?:brief|concise|terse|careful)|(?:reply|answer|respond|talk|speak|write)\b.* in \w+|"
    r"ask (?:me|first|before)|check with|whenever|every time you|(?:warn|tell|ping|show) me (?:first|before)|"
    r"(?:before|after|when|if|any ?time) (?:you|each|every|any\w*|in doubt|unsure|\w+ing))\b",
    re.I,
)
# Wording that makes a rule wherever it stands: "the API must stay stable".
_ANYWHERE = re.compile(
    r"\b(?:must|mustn'?t|shall|(?:has|have) to (?:stay|remain|be|keep|work|run|support|go|fit|pass)|"
    r"needs? to (?:stay|remain|keep)|should(?:n'?t| not| never| always| stay| remain| only)|may not|"
    r"(?:all|every|any|each|new|everything|anything) [\w ]{0,30}(?:should|needs?|gets?|goes|go|lives?|belongs?)|"
    r"(?:you|we) (?:can'?t|cannot|can not|can only|may only|only|don'?t|do not|never|always|use)|"
    r"we(?:'re| are) (?:stuck|on|pinned|locked|not|an? \w+ shop)|you(?:'re| are) not|only (?:ever|gets?)|"
    r"(?:can'?t|cannot) (?:ever|change|be (?:changed|touched|modified|removed|renamed)|exceed|break|go)|"
    r"from (?:now|here) on|going forward|for the rest of|at all times|under no circumstances|no matter what|"
    r"throughout|everywhere|(?:after|before|on|for|with) (?:every|each|any)|(?:rather than|instead of) the|"
    r"off[- ]limits|not allowed|forbidden|prohibited|banned|frozen|read-?only|non-negotiable|mandatory|policy|"
    r"out of (?:scope|bounds)|no-go|belongs? to|owned by|not (?:ours|yours)|won'?t (?:get past|pass|fly|accept)|"
    r"without (?:asking|my|checking|telling|changing|touching|breaking|modifying|adding)|"
    r"i (?:prefer|hate|like|can'?t stand|don'?t (?:want|like)|do not want|never want|always want|want (?:all|every|no))"
    r"|i'?d (?:rather|prefer)|i'?ll [\w ]+ myself|(?:past|by) me first|my (?:ok|approval|go-ahead|sign-off)|"
    r"stays?|remains? (?:the same|unchanged|as)|untouched|no more than|at most|by default|as[- ]is|only$)\b",
    re.I,
)
# "Tabs, not spaces"
_THIS_NOT_THAT = re.compile(r"(?i)^\W*(?!it|i\b|that|this|the)(?:\S+ ){0,3}\S+, (?:not|never) \S+(?: \S+)?$")
_NOT_AN_ORDER = re.compile(
    r"(?i)\b(?:don'?t (?:know|understand|get|see|think|remember|worry)|must(?: have|'ve| be (?:a|the|some))"
    r"|keeps? (?:getting|seeing))\b"
)
_CHINESE = re.compile(
    r"(?<!要)不要(?!紧)|不许|不准(?!确)|不得(?!不)|不允许|不可以|禁止|严禁|禁用|勿|甭"
    r"|(?<![特区分识级类性告差个辨鉴错])别(?![的人名处字])|必须|务必|一定要|一律|统一|始终|永远|千万|绝不|绝对不"
    r"|尽量|避免|保持|沿用|遵[循守]|按照|按.{1,30}(?:来|走|规范|风格)|优先|记[住得]|确保|保证|仅[限用能]"
    r"|只[能用准许改允在读要写做动]|都[要得用走必写放加带]|全[部都程]?用|(?:^|[^完了好改])以后|今后|往后|从现在"
    r"|接下来(?:的|所有|都)|后续|每[次一个改做].{0,20}(?:[要先得]|都(?![会是不没]))|[前后]先|先[问跟和给让]我?"
    r"|经过?我|我确认|我(?:自己|来)|你不用|不用你|不归|归.{1,8}管|绕[着开]|一行都不|维持|原样|就行了?$|就好$"
    r"|不[能可](?:再|随便|直接)?(?:改|动|碰|删|变|用|加|引|超|低|高|出现|提交|升|破坏|依赖|写|影响|有|进|联网)"
    r"|不[用需]要?(?:写|加|解释|改|动|管|给)|不超过|控制在|以内|最多|上限|[要得]兼容|[用说写][中英]文|冻结|锁[定死]"
    r"|(?:我|个人|更)(?:不?喜欢|习惯|不?希望|不想|讨厌|倾向|偏好)|默认用|(?:我们|咱们|团队|项目).{0,4}用"
    r"|^.{2,10}[用走] ?[A-Za-z][\w ./@-]{0,24}[。]?$"
)
_QUESTION = re.compile(r"(?:[?？]|[吗呢么][。]?)\W*$|为啥|怎么回事|^为什么")
# An order in the form of a question: "could you not touch the tests?"
_POLITE = re.compile(
    r"(?i)\b(?:can|could|would|will) you (?:please )?(?:not|never|always|avoid|keep|stop|stick|only|make sure)\b"
    r"|能不能|可不可以|好吗|行吗|可以吗"
)


def _states_a_rule(sentence: str) -> bool:
    sentence = _QUOTED.sub("…", sentence)
    polite = _POLITE.search(sentence)
    # The English forms hold the order itself. The Chinese ones are mere politeness, so their clauses must tell.
    if (polite and polite[0].isascii()) or _THIS_NOT_THAT.match(sentence):
        return True
    clauses = [clause.strip(" .!") for clause in _CLAUSE.split(sentence)]
    if _QUESTION.search(sentence) and not polite:
        clauses = [clause for clause in clauses[:-1] if not _QUESTION.search(clause)]
    return any(
        (_ORDER.match(clause) or _ANYWHERE.search(clause) or _CHINESE.search(clause))
        and not _NOT_AN_ORDER.search(clause)
        for clause in clauses
    )


def _passages(prompt: str) -> Iterator[list[str]]:
    """Lines that belong together, without code and pasted output: a wrapped sentence, or a list under its lead-in."""
    group: list[str] = []
    size = 0
    fenced = False
    for line in map(str.rstrip, prompt.splitlines()):
        fence = line.lstrip().startswith(("```", "~~~"))
        if fence and line.count("```") != 2:  # ```ls``` opens and closes on one line.
            fenced = not fenced
        prose = bool(line) and not (fence or fenced or PASTED.match(line))
        led = bool(group) and group[0].endswith((":", "："))
        only_lead_in = led and len(group) == 1
        if only_lead_in and not line:  # A blank line may stand between "Rules:" and its list.
            continue
        if BULLET.match(line):
            belongs = led
        else:
            in_mid_sentence = bool(group) and group[-1][-1] not in ".!?。！？"
            wrapped = in_mid_sentence and line.lstrip()[:1].islower() and size < _LONGEST
            belongs = wrapped or only_lead_in
        if group and not (prose and belongs):
            yield group
            group = []
            size = 0
        if prose:
            group.append(line)
            size += len(line)
    if group:
        yield group


def _rules_in(text: str) -> Iterator[str]:
    if bullet := BULLET.match(text):
        text = text[bullet.end() :]
    for sentence in map(str.strip, SENTENCE_END.split(text)):
        pieces = [sentence] if len(sentence) <= _LONGEST else map(str.strip, re.split("[,;，；\n]", sentence))
        for piece in pieces:  # A line break may be a wrap, or the end of a sentence.
            if len(piece) <= _LONGEST and any(map(_states_a_rule, {piece, *piece.split("\n")})):
                yield piece


def constraints(prompt: str) -> Iterator[str]:
    """Whole sentences, word for word. It errs towards finding too many: a lost rule costs more than a stray line."""
    for first, *rest in _passages(prompt):
        if not (rest and first.endswith((":", "："))):
            yield from _rules_in("\n".join([first, *rest]))
            continue
        *before, lead = SENTENCE_END.split(first)
        yield from _rules_in(" ".join(before))
        if len(lead) <= _LONGEST and (_HEADING.match(lead) or _states_a_rule(lead)):
            yield "\n".join([lead.strip(), *rest])  # Without "Forbidden:" above it, an item says the opposite.
        else:
            yield from (rule for line in rest for rule in _rules_in(line))

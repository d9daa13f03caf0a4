"""Hiding what looks like a key or a token, in text that is about to leave its session. It goes by shape alone."""

from __future__ import annotations

import re

MASK = "[masked]"
_KNOWN = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[^-]|-(?!----))*(?:-----END [A-Z ]*PRIVATE KEY-----)?",
    r"(?:sk|pk|rk)[-_](?=[\w-]{0,40}\d|[\w-]{32})[\w-]{16,}",
    r"(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|pypi-|whsec_|AIza|ya29\.)[\w-]{16,}",
    r"(?:AKIA|ASIA|LTAI|AKID)[A-Za-z0-9]{12,}",
    r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
    r"[0-9a-f]{32}\.[A-Za-z0-9]{16}\b",  # Z.ai's.
)
_BY_SHAPE = re.compile(rf"(?<![\w-])(?:{'|'.join(_KNOWN)})", re.A)
_NAME = r"(?:(?:api[-_ ]?|access[-_]?|secret[-_]?|_)key(?:_base)?|secret|token|passw(?:or)?d|密钥|密码)"
_BY_NAME = re.compile(
    rf"""(?P<lead>{_NAME}["']?[ ]{{0,3}}(?:[:=：是为]|is )[ ]{{0,3}}["']?|\b(?:bearer|basic) |--{_NAME} | -u \w+:)"""
    r"(?P<value>[!#-&(-+\--:<-\[\]-_a-~]{8,})",  # Up to a space, a quote, a comma, a semicolon or a backslash.
    re.I | re.A,
)
_CODE = re.compile(r"[A-Za-z_][\w.]*[(\[]|[$<{\[]|\d+\W*$")  # A call, a variable, a placeholder or a count.
_IN_A_URL = re.compile(r"(://[^\s:/@]{1,80}:)[^\s/@]{3,200}(?=@)")


def _hidden(found: re.Match[str]) -> str:
    """A value must have a digit, so that `token = next_token` is none; unless it is set as `DB_PASSWORD=` is."""
    lead, value = found["lead"], found["value"]
    is_setting = lead.isupper() and lead.endswith("=")
    is_pin = value.isdigit() and not re.search("(?i)token|key", lead)
    if not is_pin and (_CODE.match(value) or not (is_setting or re.search(r"\d", value))):
        return found[0]
    return lead + MASK + value[len(value.rstrip(".)}]")) :]


def masked(text: str) -> str:
    text = _BY_SHAPE.sub(MASK, text)
    return _IN_A_URL.sub(rf"\1{MASK}", _BY_NAME.sub(_hidden, text))

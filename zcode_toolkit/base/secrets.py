"""Hiding what looks like a key or a token, in text that is about to leave its session. It goes by shape alone."""

from __future__ import annotations

import re

MASK = "[masked]"
_KNOWN = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?",
    r"(?:sk|pk|rk)[-_](?=[\w-]{0,40}\d|[\w-]{32})[\w-]{16,}",
    r"(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|pypi-|whsec_|AIza|ya29\.)[\w-]{16,}",
    r"(?:AKIA|ASIA|LTAI|AKID)[A-Za-z0-9]{12,}",
    r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
    r"[0-9a-f]{32}\.[A-Za-z0-9]{16}\b",  # Z.ai's.
)
_BY_SHAPE = re.compile(rf"(?<![\w-])(?:{'|'.join(_KNOWN)})", re.A)
_NAME = r"(?:api[-_ ]?key|access[-_]?key|secret(?:[-_]?key)?|token|passw(?:or)?d|密钥|密码)"
# The first group says what follows, and stays. A value must have a digit, so `token = next_token()` is none.
_BY_NAME = re.compile(
    rf"""({_NAME}["']?[ ]{{0,3}}(?:[:=：是]|is )[ ]{{0,3}}["']?|\b(?:bearer|basic) )"""
    r"(?=[\w+/=.~!@#%-]{0,80}\d)[\w+/=.~!@#%-]{8,}(?![\w(])",
    re.I | re.A,
)
_IN_A_URL = re.compile(r"(://[^\s:/@]{1,80}:)[^\s/@]{3,200}(?=@)")


def masked(text: str) -> str:
    text = _BY_SHAPE.sub(MASK, text)
    return _IN_A_URL.sub(rf"\1{MASK}", _BY_NAME.sub(rf"\1{MASK}", text))

"""Hides likely secrets. It goes by their shape and their label, so it can't find every one."""

import re

MASK = "[masked]"

_NAME = (
    r"(?:pass(?:word|wd|phrase)|(?<=_)(?:pass|pwd)|secret|token|credentials?"
    r"|(?:api|access|secret|private|signing|account|encryption)[ _-]?key|(?<=_)key)"
)
_VALUE = r"""(?:"[^"\n]{1,500}"|'[^'\n]{1,500}'|`[^`\n]{1,500}`|["'`]?[!#-&(-_a-~]+(?<![.,;)}]))"""
# In prose only a value with a digit or a symbol counts: "the token is expired" stays.
_ODD_VALUE = rf"(?=[\"'`]|(?=[!-~]{{6}})[A-Za-z-]{{0,80}}[\d_@#$%^&*+]){_VALUE}"

# The group `keep` is the label, which tells the reader what was there.
_PATTERNS = [
    r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]+-----|\Z)",
    r"(?P<keep>://[^\s/:@]{0,200}:)[^\s/]{1,500}(?=@)",
    r"(?P<keep>hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]+",
    r"(?i)(?P<keep>authorization[\"']?: ?[\"']?(?:(?:bearer|basic|token) )?)[\w.~+/=-]{8,}",
    r"(?i)(?P<keep>\bbearer )(?=[a-z]{0,80}[\d_.-]\w|\w{20})[\w.~+/=-]{8,}",
    r"(?i)(?P<keep>\bcookie: ?)[\w-]{1,80}=[^\n\"']+",
    r"(?P<keep>\bcurl [^\n]{0,200}?(?:-u|--user) [\"']?[^\s:]{1,80}:)[^\s\"']+",
    r"(?P<keep>\bmysql\w{0,9} [^\n]{0,200}?(?<= )-p)\S+",
    r"\b(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-)[\w-]{12,}",
    r"\b(?:xapp-|pypi-AgE|ya29\.)[\w-]{12,}",
    r"\b(?:hf|npm|pnu|pnb|gsk)_[A-Za-z0-9]{24,}|\bwhsec_[\w+/=]{12,}",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\bAIza[\w-]{30,}|(?<!\d)\d{8,10}:AA[\w-]{30,}",
    r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
    rf"(?i)(?P<keep>{_NAME}[\"']?[ \t]{{0,9}}[=:：][ \t]{{0,9}}|--[a-z-]{{0,20}}{_NAME} ){_VALUE}",
    rf"(?i)(?P<keep>{_NAME} (?:(?:for [\w -]{{1,30}} )?is:? |was |to )?){_ODD_VALUE}",
    rf"(?P<keep>(?:密码|口令|密钥|秘钥|令牌|(?i:{_NAME})) ?(?:是|为)[:： ]{{0,3}}){_VALUE}",
    rf"(?P<keep>(?:密码|口令|密钥|秘钥|令牌)[:：= ]{{0,3}}){_ODD_VALUE}",
    # A long run of mixed case and digits; hashes and UUIDs have one case and stay.
    r"\b(?=\w{0,40}\d\w{0,40}\d)(?=\w{0,40}[a-z])(?=\w{0,40}[A-Z])[A-Za-z0-9]{32,}\b",
]


def mask_secrets(text: str) -> str:
    for pattern in _PATTERNS:
        text = re.sub(pattern, _masked, text, flags=re.ASCII)
    return text


def _masked(match: re.Match[str]) -> str:
    return (match.groupdict().get("keep") or "") + MASK

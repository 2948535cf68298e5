"""The one rule for what is a secret, for masking and for export.

A value is a secret by its name (`API_TOKEN`, `?api_key=`, `Authorization`) or by its shape (`sk-…`,
a password in an address). A flag, a path or a commit's hash is none.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from string import Template
from typing import Any
from urllib.parse import unquote, unquote_plus

from long_term_task.ledger.specs import targets

MASK = "***"
_MASK_IN_PROSE = "[masked]"
_SHORTEST_CHARS = 6

# These also count at the end of a word, as in PGPASSWORD. The next count only as whole words.
_ENDINGS = (
    r"pass(?:word|wd|phrase)|sshpass|secret|token|credentials?"
    r"|(?:api|app|access|secret|private|signing|account|encryption)[ _-]?key"
)
_WORDS = r"pass|pwd|pat|keys?|secrets|creds?|auth|authorization|cookies?|dsn|sig|sign|signature"
_SECRET_NAME = rf"(?:{_ENDINGS}|(?<![^_])(?:{_WORDS})|hook(?:_url)?)\d*(?![^_])"
# Names that have such a word, and hold something else.
_HARMLESS_NAME = (
    r"^pwd$|(?:^|_)(?:public|pub|gpg|sort|cache|primary|partition|idempotency)_keys?$"
    r"|_(?:id|name|user|username|email|file|path|dir|sock|host|domain|endpoint|uri|type|mode"
    r"|method|model|version|format)$|(?<!hook)_url$"
)
_FLAG = r"(?i)|[01]|true|false|yes|no|on|off|none|null|auto|(?:en|dis)abled|required|optional"
_PATH = r"(?:(?:~|\.\.?)/|/(?:[A-Z]?[a-z]+|\.\w+)/)[^+=]*"
# Real passwords on test systems, and too common to replace wherever they stand.
_COMMON = ("postgres", "password", "secret", "default", "example", "testing", "guest", "changeme")

# In each pattern, the group `keep` is the label, which tells the reader what was there.
_SHAPES = [
    r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]+-----|\Z)",
    r"(?P<keep>hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]+",
    r"(?i)(?P<keep>\bbearer )(?=[a-z]{0,80}[\d_.-]\w|\w{20})[\w.~+/=-]{8,}",
    r"(?<![\w-])(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-)[\w-]{12,}",
    r"\b(?:xapp-|pypi-AgE|ya29\.)[\w-]{12,}",
    r"\b(?:hf|npm|pnu|pnb|gsk)_[A-Za-z0-9]{24,}|\bwhsec_[\w+/=]{12,}",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\bAIza[\w-]{30,}|(?<!\d)\d{8,10}:AA[\w-]{30,}",
    r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
]
# A long run of mixed case and digits; hashes and UUIDs have one case and stay.
_RANDOM = r"\b(?=\w{0,40}\d\w{0,40}\d)(?=\w{0,40}[a-z])(?=\w{0,40}[A-Z])[A-Za-z0-9]{32,}\b"
_LOGIN = r"(?<=://)([^\s/:@]{0,200})(?::([^\s/]{1,500}))?(?=@)"
_PARAMETER = r"(?<=[?&;#\s])([\w.%-]{1,80})=([^&;#\s]+)"

_NAME = rf"(?:{_ENDINGS}|(?<=_)(?:{_WORDS}))"
_VALUE = r"""(?:"[^"\n]{1,500}"|'[^'\n]{1,500}'|`[^`\n]{1,500}`|["'`]?[!#-&(-_a-~]+(?<![.,;)}]))"""
# In prose only a value with a digit or a symbol counts: "the token is expired" stays.
_ODD_VALUE = rf"(?=[\"'`]|(?=[!-~]{{6}})[A-Za-z-]{{0,80}}[\d_@#$%^&*+]){_VALUE}"
_LABELLED = [
    r"(?P<keep>://[^\s/:@]{0,200}:)[^\s/]{1,500}(?=@)",
    r"(?i)(?P<keep>authorization[\"']?: ?[\"']?(?:(?:bearer|basic|token) )?)[\w.~+/=-]{8,}",
    r"(?i)(?P<keep>\bcookie: ?)[\w-]{1,80}=[^\n\"']+",
    r"(?P<keep>\bcurl [^\n]{0,200}?(?:-u|--user) [\"']?[^\s:]{1,80}:)[^\s\"']+",
    r"(?P<keep>\bmysql\w{0,9} [^\n]{0,200}?(?<= )-p)\S+",
    rf"(?i)(?P<keep>{_NAME}[\"']?[ \t]{{0,9}}[=:：][ \t]{{0,9}}|--[a-z-]{{0,20}}{_NAME} ){_VALUE}",
    rf"(?i)(?P<keep>{_NAME} (?:(?:for [\w -]{{1,30}} )?is:? |was |to )?){_ODD_VALUE}",
    rf"(?P<keep>(?:密码|口令|密钥|秘钥|令牌|(?i:{_NAME})) ?(?:是|为)[:： ]{{0,3}}){_VALUE}",
    rf"(?P<keep>(?:密码|口令|密钥|秘钥|令牌)[:：= ]{{0,3}}){_ODD_VALUE}",
]


def is_secret(name: str, value: str) -> bool:
    """Whether the value is a secret, or has one in it."""
    return _is_wholly_secret(name, value) or any(_parts(value))


def in_variable(name: str, value: str) -> set[str]:
    """The texts to mask in the output of a program that has this variable."""
    found = set(_parts(value))
    if _is_wholly_secret(name, value := value.strip()):
        found |= _wherever_printed(value) or {f"{name}={value}"}
    return {each for each in found if _stands_out(each)}


def in_settings(settings: Mapping[str, Any], env: Mapping[str, str]) -> set[str]:
    """The texts to mask for a task's or a goal's stored settings, with the variables they name."""
    found = set(_parts(settings.get("fetch") or ""))
    for name, value in settings.get("env", {}).items():
        found |= in_variable(name, value)
    for target in settings.get("notify", ()):
        found.update(targets.secrets_of(target, env))
    for name, value in settings.get("headers", {}).items():
        for variable in Template(value).get_identifiers():
            found |= _wherever_printed(env.get(variable, "").strip())
        if _is_written_out(name, value):
            found |= in_variable(name, Template(value).safe_substitute(env))
    for step in settings.get("goals", ()):
        found |= in_settings(step, env)
    return {each for each in found if _stands_out(each)}


def without_secrets(settings: Mapping[str, Any], omitted: list[str]) -> dict[str, Any]:
    """A task's or a goal's settings, still valid. What was left out is named in `omitted`."""
    kept = dict(settings)
    for key in settings.keys() & {"env", "headers", "metadata"}:
        kept[key] = _without_fields(settings[key], key, omitted)
    if (url := settings.get("fetch")) and (shown := masked_address(url)) != url:
        kept["fetch"] = shown
        omitted.append(f"fetch {shown}")
    if notify := settings.get("notify"):
        kept["notify"] = [each for each in notify if targets.masked(each) == each]
        omitted += [targets.describe(each) for each in notify if each not in kept["notify"]]
    if steps := settings.get("goals"):  # A batch's pattern.
        kept["goals"] = [without_secrets(each, omitted) for each in steps]
    return kept


def masked(data: Any, name: str = "") -> Any:
    """Settings as they may be shown: each secret is masked, and every key stays."""
    if isinstance(data, dict):
        return {key: masked(value, str(key)) for key, value in data.items()}
    if isinstance(data, list):  # In a command, `--api-key` names the next argument.
        names = (each if str(each).startswith("--") else name for each in (name, *data))
        return [masked(each, str(its)) for each, its in zip(data, names, strict=False)]
    if not isinstance(data, str):
        return data
    if _is_wholly_secret(name, data):
        return MASK
    for named in re.finditer(r"(?<!\S)(?:(--[\w-]+)[ =]|(\w+)=)[\"']?([^\s\"']+)", data):
        if _is_wholly_secret(named[1] or named[2], named[3]):
            data = data.replace(named[0], named[0].removesuffix(named[3]) + MASK)
    return masked_address(data)


def masked_address(url: str) -> str:
    for part in sorted(set(_parts(url)), key=len, reverse=True):
        name, equals, _ = part.partition("=")
        if f"//{part}@" in url:
            url = url.replace(f"//{part}@", f"//{MASK}@")
        elif equals and re.search(rf"[?&;#]{re.escape(part)}", url):
            url = url.replace(part, f"{name}={MASK}")
    for pattern in _SHAPES:
        url = _replaced(pattern, url, MASK)
    return url


def mask_secrets(text: str) -> str:
    """For text whose secrets are not known. It goes by shapes and labels, so it can miss some."""
    for pattern in (*_SHAPES, *_LABELLED, _RANDOM):
        text = _replaced(pattern, text, _MASK_IN_PROSE)
    return text


def mask_in_code(text: str) -> str:
    """By shape alone, since `password = read()` is no secret. Every line stays a line."""
    if "PRIVATE KEY" in text:
        text = re.sub(r"(?m)^([-+ ]\W*)[A-Za-z0-9+/]{40,}={0,2}", rf"\1{MASK}", text)
        text = re.sub(r"(?<=\\n)[A-Za-z0-9+/]{40,}={0,2}", MASK, text)  # In JSON.
    text = re.sub(r"(://[^\s/:@]{0,200}:)([^\s/${}<>%@]{6,500})(?=@)", _masked_login, text)
    for pattern in _SHAPES[1:]:
        text = _replaced(pattern, text, MASK)
    return text


def _masked_login(match: re.Match[str]) -> str:
    return match[1] + MASK if _stands_out(match[2]) else match[0]


def _replaced(pattern: str, text: str, mask: str) -> str:
    return re.sub(
        pattern, lambda match: (match.groupdict().get("keep") or "") + mask, text, flags=re.ASCII
    )


def _is_wholly_secret(name: str, value: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).lower()
    if re.search(_HARMLESS_NAME, words) or re.fullmatch(_FLAG, value) or re.fullmatch(_PATH, value):
        return False
    if re.search(_SECRET_NAME + "$", words):
        return words != "key" or len(value) >= 8  # Alone, it is as often a key into a table.
    if re.search(_SECRET_NAME, words):  # As in API_KEY_PROD, but also TOKEN_BUDGET and AUTH_SCHEME.
        return not re.fullmatch(r"[\d.]+[a-z]?|[A-Za-z][a-z]{0,9}", value)
    return bool(re.fullmatch(_RANDOM, value, re.ASCII))


def _parts(value: str) -> Iterator[str]:
    """The secrets inside a value of any name, alone and with what stands before them."""
    for pattern in _SHAPES:
        for match in re.finditer(pattern, value, re.ASCII):
            yield from _wherever_printed(match[0].removeprefix(match.groupdict().get("keep") or ""))
    for login in re.finditer(_LOGIN, value):
        # A name alone is a token when it is long, as in https://TOKEN@github.com.
        if password := login[2] or (login[1] if len(login[1]) >= 16 else ""):
            yield from (login[0], password, unquote(password))
    if re.search(r"://|(?i:password|pwd|key)=", value):  # An address, or a connection string.
        for each in re.finditer(_PARAMETER, f" {value}"):
            if _is_wholly_secret(f"its_{each[1]}", plain := unquote_plus(each[2])):
                yield from (each[0], each[2], plain)


def _wherever_printed(secret: str) -> set[str]:
    """A program may print one line of a key, one cookie, or a credential without its scheme."""
    pieces = re.split(r"[\r\n]+|[,;] ?", secret)
    found = {secret, *(each.strip() for each in pieces if re.search(r"[\w+/=-]{16}", each))}
    found.add(re.sub(r"(?i)^(bearer|basic|token) +", "", secret))
    return set(filter(_stands_out, found))


def _stands_out(text: str) -> bool:
    is_common = text.lower() in _COMMON or re.fullmatch(_FLAG, text)
    return len(text) >= _SHORTEST_CHARS and not is_common


def _is_written_out(header: str, value: str) -> bool:
    """`Bearer ${TOKEN}` only names its secret."""
    if not (names := Template(value).get_identifiers()):
        return is_secret(header, value)
    rest = Template(value).safe_substitute(dict.fromkeys(names, ""))
    return bool(re.search(r"[\w-]{8}(?![\w-]*=)", rest)) and is_secret(header, rest)


def _without_fields(data: Any, what: str, omitted: list[str]) -> Any:
    if isinstance(data, list):
        return [_without_fields(each, what, omitted) for each in data]
    if not isinstance(data, dict):
        return data
    test = _is_written_out if what == "headers" else is_secret
    secret = [name for name, value in data.items() if isinstance(value, str) and test(name, value)]
    omitted += [f"{what} {name}" for name in secret]
    return {k: _without_fields(v, what, omitted) for k, v in data.items() if k not in secret}

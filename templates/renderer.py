"""Rendering a template in a task's language. The work directory's templates override ltt's."""

from __future__ import annotations

import difflib
import re
import traceback
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from long_term_task.ledger import limits, textfile
from long_term_task.ledger.errors import TemplateError
from long_term_task.templates import changes, file_changes, markdown
from long_term_task.text import format_duration, readable, shorten, text_or_json, without_codes

_BUILT_IN = Path(__file__).parent
_CHINESE = re.compile(r"[\u4e00-\u9fff]")
_UNSEEN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    r"\ud800-\udfff\U000e0000-\U000e007f]"
)
_WORD = re.compile(r"\d+(?:[.,]\d+)*|[A-Za-z]+|\s+|.", re.DOTALL)


def language_of(chosen: str | None, texts: Iterable[str]) -> str:
    return chosen or ("zh" if any(map(_CHINESE.search, texts)) else "en")


def render(work_dir: Path | None, name: str, lang: str, /, **values: Any) -> str:
    """The name `report.md` means the file `report.<lang>.md.j2`, with Markdown escaping."""
    stem, _, form = name.partition(".")
    folders = (work_dir / "templates", _BUILT_IN) if work_dir else (_BUILT_IN,)
    try:
        template = _environment(folders, form).get_template(f"{stem}.{lang}.{form}.j2")
        return template.render(values).strip() + "\n"
    except Exception as error:
        places = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
        overrides = [(file, line) for file, line in places if Path(file).parent in folders[:-1]]
        if not overrides:
            raise
        file, line = overrides[-1]
        raise TemplateError(
            f"{file}, line {line}: {getattr(error, 'message', None) or error}. Fix the template, "
            "or delete it to get the built-in one."
        ) from None


def excerpt(value: Any, length: int = 300) -> str:
    text = text_or_json(value)
    return text if len(text) <= length else text[: length - 1] + "…"


def output(value: Any, length: int = 300) -> str:
    """A result or an error for a person to read. Its end is kept, where the outcome is."""
    return shorten(text_or_json(_readable(value)), length)


def _readable(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _readable(each) for name, each in value.items()}
    if isinstance(value, list):
        return [*map(_readable, value)]
    return readable(value) if isinstance(value, str) else value


class _Loader(jinja2.BaseLoader):
    """Unlike Jinja's own, it notices an override that appears while the service is up."""

    def __init__(self, folders: tuple[Path, ...]) -> None:
        self._folders = folders

    def get_source(
        self, environment: jinja2.Environment, template: str
    ) -> tuple[str, str, Callable[[], bool]]:
        if (found := self._find(template)) is None:
            raise jinja2.TemplateNotFound(template, f"there is no template {template!r}")
        if (path := found[0]).parent == _BUILT_IN:
            source = path.read_text("utf-8")
        else:
            source = textfile.read(path, limits.TASK_FILE_BYTES, f"The template {path}")
        return source, str(path), lambda: self._find(template) == found

    def _find(self, template: str) -> tuple[Path, int] | None:
        paths = (folder / Path(template).name for folder in self._folders)
        return next(((path, path.stat().st_mtime_ns) for path in paths if path.is_file()), None)


@lru_cache(maxsize=16)
def _environment(folders: tuple[Path, ...], form: str) -> jinja2.Environment:
    environment = ImmutableSandboxedEnvironment(
        loader=_Loader(folders),
        undefined=jinja2.StrictUndefined,
        autoescape=form == "html",
        finalize=_as_markdown_text if form == "md" else None,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "duration": format_duration,
        "local": _local,
        "excerpt": excerpt,
        "with_code": markdown.with_code,
        "code_parts": markdown.code_parts,
        "output": output,
        "changed_files": file_changes.line,
        "files_left_out": file_changes.left_out,
        "by_file": file_changes.by_file,
        "visible": _visible,
        "without_colours": lambda text: re.sub(r"\x1b\[[\d;]*m", "", text),
        "after_label": markdown.after_label,
        "paragraphs": _paragraphs,
        "in_words": _in_words,
        "word_diff": _word_diff,
        "change_in_words": changes.in_words,
        "one_line": lambda text: " ".join(without_codes(text).split()),
    }
    return environment


def _as_markdown_text(value: Any) -> Any:
    is_text = isinstance(value, str) and not isinstance(value, markdown.Source)
    return markdown.escape(value) if is_text else value


def _visible(text: str) -> str:
    """For work that is to be judged: a character that hides or reorders others is spelled out."""
    return _UNSEEN.sub(lambda found: f"<U+{ord(found[0]):04X}>", text.replace("\r\n", "\n"))


def _paragraphs(text: str) -> list[list[str]]:
    """The lines of each paragraph."""
    blocks = (block.strip() for block in readable(text).split("\n\n"))
    return [block.splitlines() for block in blocks if block]


def _in_words(value: Any) -> str:
    """A result without its outer JSON punctuation, for readers who aren't programmers."""
    if value and isinstance(value, dict):
        return " · ".join(f"{name}: {_listed(each)}" for name, each in value.items())
    return _listed(value)


def _listed(value: Any) -> str:
    items = value if value and isinstance(value, list) else [value]
    return ", ".join(output(each, limits.RESULT_BYTES) for each in items)


def _local(moment: float | str, timezone: str | None) -> str:
    seconds = datetime.fromisoformat(moment).timestamp() if isinstance(moment, str) else moment
    return datetime.fromtimestamp(seconds, ZoneInfo(timezone or "UTC")).isoformat(" ", "minutes")


def _word_diff(new: str, old: str) -> list[tuple[str, str]]:
    """Runs of text, each marked `same`, `removed` or `added`. In Chinese, by character."""
    before, after = _WORD.findall(old), _WORD.findall(new)
    runs = []
    for change, i, j, k, m in difflib.SequenceMatcher(str.isspace, before, after).get_opcodes():
        if change == "equal":
            runs.append(("same", "".join(after[k:m])))
        else:
            runs += [("removed", "".join(before[i:j])), ("added", "".join(after[k:m]))]
    return [(kind, text) for kind, text in runs if text]

"""A goal's changed files in words, for every view."""

from __future__ import annotations

import re
from collections.abc import Sequence

from long_term_task.ledger.types import ChangedFile, DiffSummary
from long_term_task.text import one_line

_LINES = {"+": "added", "-": "removed", " ": "same", "@": "hunk"}
_WORDS = {
    "en": {
        "file": "1 file, +{added} −{removed}",
        "files": "{file_count} files, +{added} −{removed}",
        "changed": "{}",
        "added": "{} (new)",
        "deleted": "{} (deleted)",
        "test changed": "⚠ test changed: {}",
        "test added": "⚠ test set-up added: {}",
        "test deleted": "⚠ test deleted: {}",
        "put_back": "⚠ protected, and put back: {}",
        "was_put_back": "⚠ {} · put back",
        "goals": "{} goals, +{} −{}",
        "more": "{} more",
        "shared_with": "shared with {}, which worked there at the same time",
        "shared_files": "shared, as others may have changed these too: {}",
        "commit": "commit {:.10}",
        "missing": "no diff: {}",
        "undone_to": "undone; saved in {}",
        "comma": ", ",
        "colon": ": ",
        "semicolon": "; ",
    },
    "zh": {
        "file": "1 个文件，+{added} −{removed}",
        "files": "{file_count} 个文件，+{added} −{removed}",
        "changed": "{}",
        "added": "{}（新增）",
        "deleted": "{}（已删除）",
        "test changed": "⚠ 修改了测试：{}",
        "test added": "⚠ 新增了测试配置：{}",
        "test deleted": "⚠ 删除了测试：{}",
        "put_back": "⚠ 受保护，已还原：{}",
        "was_put_back": "⚠ {} · 已还原",
        "goals": "{} 个目标，+{} −{}",
        "more": "另有 {} 个",
        "shared_with": "与同时在此工作的 {} 共有",
        "shared_files": "以下文件可能也含有他人的改动：{}",
        "commit": "提交 {:.10}",
        "missing": "没有 diff：{}",
        "undone_to": "已撤销，原文件保存在 {}",
        "comma": "，",
        "colon": "：",
        "semicolon": "；",
    },
}


def line(shown: DiffSummary, lang: str = "en", most: int = 5) -> str:
    """Such as `2 files, +3 −1: ⚠ test changed: tests/test_a.py; a.py`.

    Warnings come first, as a view may cut the line, and a semicolon ends each.
    """
    words, files, parts = _WORDS[lang], shown["files"][:most], remarks(shown, lang)
    if shown["file_count"]:
        others = [name(each, lang) for each in files if not each.get("test")]
        if more := shown["file_count"] - len(files):
            others.append(words["more"].format(more))
        names = [name(each, lang) for each in files if each.get("test")]
        listed = words["semicolon"].join(filter(None, [*names, words["comma"].join(others)]))
        parts.insert(bool(shown["put_back"]), counts(shown, lang) + words["colon"] + listed)
    return one_line(words["semicolon"].join(parts))


def warnings(shown: DiffSummary, lang: str = "en") -> list[str]:
    put_back = [_WORDS[lang]["put_back"].format(one_line(path)) for path in shown["put_back"]]
    return put_back + [name(each, lang) for each in shown["files"] if each.get("test")]


def total(several: Sequence[DiffSummary], lang: str = "en") -> str:
    if len(several) == 1:
        return line(several[0], lang)
    added, removed = sum(d["added"] for d in several), sum(d["removed"] for d in several)
    return _WORDS[lang]["goals"].format(len(several), added, removed)


def quoted(put_back_patch: str) -> str:
    """As comments, which `git apply` passes over, since the tree doesn't have these changes."""
    lines = ["The agent's version of the protected files:", *put_back_patch.split("\n")[:-1]]
    return "".join(f"# {each}\n" for each in lines) if put_back_patch else ""


def by_file(patch: str, lang: str = "en") -> list[tuple[str, list[tuple[str, str]]]]:
    """Each path with its lines, marked added, removed, same, hunk or note.

    A file that was too large to store has no lines. What is `quoted` comes first, headed so.
    """
    files: list[tuple[str, list[tuple[str, str]]]] = []
    comments, *parts = re.split(r"(?m)^(?=diff --git )", patch)
    if refused := re.sub(r"(?m)^# ", "", comments.partition("\n")[2]):
        files += [(_WORDS[lang]["was_put_back"].format(p), text) for p, text in by_file(refused)]
    for part in parts:
        lines, is_head = part.removesuffix("\n").split("\n"), True
        both = lines.pop(0).removeprefix("diff --git ")
        files.append((both[: len(both) // 2].strip('"').removeprefix("a/"), marked := []))
        for each in lines:
            is_head &= not each.startswith("@@")
            if not (is_head and each.startswith(("index ", "--- ", "+++ "))):
                marked.append((_LINES.get(each[:1], "note"), each.removesuffix("\r")))
    return files


def left_out(shown: DiffSummary, patch: str) -> int:
    """How many files have no lines in the patch. When it is full, it doesn't even name them."""
    with_lines = re.findall(r"(?m)^diff --git .*\n(?=(?!diff --git ).)", patch)
    return shown["file_count"] - len(set(with_lines))


def counts(shown: DiffSummary, lang: str = "en") -> str:
    return _WORDS[lang]["file" if shown["file_count"] == 1 else "files"].format(**shown)


def name(file: ChangedFile, lang: str = "en") -> str:
    key = f"test {file['change']}" if file.get("test") else file["change"]
    return _WORDS[lang][key].format(one_line(file["path"]))


def remarks(shown: DiffSummary, lang: str = "en") -> list[str]:
    words = _WORDS[lang]
    values = {
        "put_back": words["comma"].join(shown["put_back"]),
        "shared_with": words["comma"].join(shown["shared_with"]),
        "shared_files": words["comma"].join(shown["shared_files"]),
        "commit": shown["commit"],
        "missing": shown["missing"],
        "undone_to": shown["undone_to"],
    }
    return [one_line(words[key].format(value)) for key, value in values.items() if value]

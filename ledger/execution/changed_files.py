"""The files that a goal changed, with those first that could make a check mean less."""

from __future__ import annotations

import re

from long_term_task.ledger.db.models import Diff
from long_term_task.ledger.types import ChangedFile, DiffSummary

FILES_SHOWN = 20
_TEST = re.compile(
    r"(?i:(^|/)(tests?|specs?|__tests__|__snapshots__|testdata|e2e|测试)/|(^|/)tests?[_.][^/]*$"
    r"|[_.-](tests?|spec)\.[^/]+$)|[a-z](Tests?|Spec)\.\w+$"
)
# A new one of these can switch tests off, which a new test can't.
_TEST_SETUP = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|sitecustomize\.py|phpunit\.xml|\.rspec"
    r"|\.mocharc\.\w+|(jest|vitest|playwright|karma)\.(config|conf|setup)\.\w+)$"
)


def summary(row: Diff, most: int | None = FILES_SHOWN) -> DiffSummary:
    files: list[ChangedFile] = [{**each, "test": _alters_tests(each)} for each in row.files]
    files.sort(key=lambda each: (not each["test"], each["path"]))
    return {
        "goal_id": row.goal_id,
        "title": row.title,
        "files": files[:most],
        "file_count": len(files),
        "added": sum(each["added"] or 0 for each in files),
        "removed": sum(each["removed"] or 0 for each in files),
        "put_back": [each["path"] for each in row.put_back][:most],
        "shared_with": row.shared_with if files else [],
        "shared_files": row.mixed[:most],
        "commit": row.commit,
        "missing": row.missing,
        "undone_to": row.saved,
    }


def is_suspect(shown: DiffSummary) -> bool:
    return bool(shown["put_back"]) or any(each["test"] for each in shown["files"])


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def sets_up_tests(path: str) -> bool:
    return bool(_TEST_SETUP.search(path))


def _alters_tests(file: ChangedFile) -> bool:
    return (file["change"] != "added" and is_test(file["path"])) or sets_up_tests(file["path"])

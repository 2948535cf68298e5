"""The goals of repo-watch. Each public function takes ltt's input and returns its output."""

import json
import os
import re
import subprocess
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# Results appear in reports, so lists are cut short. Totals always cover everything.
TOP = 5
NAMES_SHOWN = 12
MANIFESTS_TRACKED = 50
NAMES_TRACKED = 80

NOUNS = {
    "commits": ("commit", "commits"),
    "authors": ("author", "authors"),
    "dependencies": ("dependency", "dependencies"),
    "files": ("file", "files"),
    "todos": ("TODO", "TODOs"),
}


def revision(given: Json) -> Json:
    """Resolve REV once, so that a resumed cycle stays on one commit even if the branch moved."""
    folder = Path(os.environ.get("REPO") or Path(__file__).parent).expanduser()
    rev = os.environ.get("REV") or "HEAD"
    try:
        git_dir = os.fsdecode(_git(folder, "rev-parse", "--absolute-git-dir")).removesuffix("\n")
    except RuntimeError as error:
        raise RuntimeError(f"Set REPO to the absolute path of a git repository. {error}") from None
    commit = _resolve(git_dir, rev)
    if commit is None:
        raise RuntimeError(f"{folder} has no commit {rev!r}. Set REV to a branch, tag or commit.")
    return {"result": {"git_dir": git_dir, "commit": commit}}


def commits(given: Json) -> Json:
    repo = Snapshot(**given["results"]["revision"])
    result: Json = {
        "total": int(repo.git("rev-list", "--count", repo.commit, "--")),
        "latest": [_short(line) for line in repo.log("%as %h %s", "-3")],
    }
    if repo.git("rev-parse", "--is-shallow-repository").strip() == b"true":
        result["note"] = "shallow clone: older commits are not counted"
    found = {"commits": f"The history has {_count(result['total'], 'commit')}."}
    return _output(result, found)


def authors(given: Json) -> Json:
    repo = Snapshot(**given["results"]["revision"])
    total = given["results"]["commits"]["total"]
    counts = Counter(repo.log("%aN"))
    top = [
        f"{_short(name)}: {_count(count, 'commit')} ({count / total:.0%})"
        for name, count in counts.most_common(TOP)
    ]
    found = {"authors": f"The commits are by {_count(len(counts), 'author')}."}
    return _output({"total": len(counts), "top": top}, found)


def dependencies(given: Json) -> Json:
    repo = Snapshot(**given["results"]["revision"])
    distinct: set[tuple[str, str]] = set()
    manifests = []
    # Each manifest that was reported before gets a correction, unless it is found again below.
    found = {
        key: f"{key.removeprefix('manifest:')} lists no dependencies."
        for key in (each["key"] or "" for each in given["conclusions"])
        if key.startswith("manifest:")
    }
    # Nearest the root first, so that the project's own manifests survive the cut.
    for blob in sorted(repo.blobs(), key=lambda blob: blob.path.count("/")):
        kind = _manifest_kind(blob.path)
        if kind is None:
            continue
        ecosystem, parse = kind
        text = repo.git("cat-file", "blob", blob.id).decode("utf-8-sig", "replace")
        path = _short(blob.path)
        key = f"manifest:{path}"
        try:
            names = sorted(set(parse(text)))
        except (ValueError, TypeError, AttributeError):
            # Repositories keep broken manifests as test data; one must not stop the watch.
            manifests.append(f"{path}: could not be parsed")
            found.pop(key, None)
            continue
        distinct.update((ecosystem, name) for name in names)
        if names:
            shown = _first([_short(name) for name in names], NAMES_SHOWN)
            manifests.append(f"{path}: {', '.join(shown)}")
            if key in found or len(found) < MANIFESTS_TRACKED:
                listed = _first([_short(name) for name in names], NAMES_TRACKED)
                found[key] = f"{path} lists {', '.join(listed)}."
    return _output({"total": len(distinct), "manifests": _first(manifests, TOP)}, found)


def files(given: Json) -> Json:
    repo = Snapshot(**given["results"]["revision"])
    blobs = sorted(repo.blobs(), key=lambda blob: -blob.size)
    result = {
        "total": len(blobs),
        "size": _size(sum(blob.size for blob in blobs)),
        "largest": [f"{_short(blob.path)}: {_size(blob.size)}" for blob in blobs[:TOP]],
    }
    found = {"files": f"The tree has {_count(len(blobs), 'file')}."}
    if blobs:
        found["largest"] = f"The largest file is {_short(blobs[0].path)}."
    return _output(result, found)


def todos(given: Json) -> Json:
    """Count the lines of text files that hold the word TODO or FIXME."""
    repo = Snapshot(**given["results"]["revision"])
    flags = ("--no-color", "--count", "-z", "-I", "-w", "-E")
    output = repo.git("grep", *flags, "TODO|FIXME", repo.commit, "--", may_find_nothing=True)
    # A record is COMMIT:PATH NUL COUNT LF, and PATH can itself hold colons and line breaks.
    records = re.findall(rb"[0-9a-f]+:([^\0]+)\0(\d+)\n", output)
    counts = Counter({os.fsdecode(path): int(count) for path, count in records})
    most = [f"{_short(path)}: {count}" for path, count in counts.most_common(TOP)]
    found = {"todos": f"TODO or FIXME is on {_count(counts.total(), 'line')}."}
    return _output({"total": counts.total(), "most": most}, found)


def summary(given: Json) -> Json:
    results = given["results"]
    repo = Snapshot(**results["revision"])
    totals = {goal: results[goal]["total"] for goal in NOUNS}
    counts = ", ".join(_count(total, *NOUNS[goal]) for goal, total in totals.items())
    return {
        "result": {
            "now": f"{counts} at {repo.commit[:8]}",
            "change": _change(repo, totals, given.get("previous") or {}),
        }
    }


def _output(result: Json, found: dict[str, str]) -> Json:
    """With a key, ltt compares a finding with the last one of that key, and needs no judge."""
    return {"result": result, "findings": [{"key": k, "text": text} for k, text in found.items()]}


def _change(repo: "Snapshot", totals: dict[str, int], previous: Json) -> str:
    before = previous.get("revision")
    if not before or before["git_dir"] != repo.git_dir:
        return "first look at this repository"
    if before["commit"] == repo.commit:
        return "nothing since the last cycle"
    differences = [
        f"{NOUNS[goal][1]} {total - previous[goal]['total']:+}"
        for goal, total in totals.items()
        if previous.get(goal) and total != previous[goal]["total"]
    ]
    return f"since {before['commit'][:8]}: {', '.join(differences) or 'the same totals'}"


# Reading git


@dataclass(frozen=True)
class Blob:
    path: str
    id: str
    size: int


@dataclass(frozen=True)
class Snapshot:
    """One commit. Git runs inside the git directory, where it can't see the working tree."""

    git_dir: str
    commit: str

    def git(self, *args: str, may_find_nothing: bool = False) -> bytes:
        mailmap = f"mailmap.blob={self.commit}:.mailmap"
        return _git(
            self.git_dir, "--git-dir=.", "-c", mailmap, *args, may_find_nothing=may_find_nothing
        )

    def log(self, layout: str, *args: str) -> list[str]:
        flags = ("-z", "--no-show-signature", "--encoding=UTF-8", f"--format={layout}")
        output = self.git("log", *flags, *args, self.commit, "--")
        return output.decode(errors="replace").split("\0")[:-1]

    def blobs(self) -> Iterator[Blob]:
        """Regular files only: links and submodules have no content of their own."""
        output = self.git("ls-tree", "-r", "-z", "--long", "--full-tree", self.commit)
        for entry in output.split(b"\0")[:-1]:
            details, path = os.fsdecode(entry).split("\t", 1)
            mode, _, object_id, size = details.split()
            if mode.startswith("100"):
                yield Blob(path, object_id, int(size))


def _resolve(git_dir: str, rev: str) -> str | None:
    args = ("rev-parse", "--quiet", "--verify", "--end-of-options", f"{rev}^{{commit}}")
    return _git(git_dir, "--git-dir=.", *args, may_find_nothing=True).decode().strip() or None


def _git(folder: str | Path, *args: str, may_find_nothing: bool = False) -> bytes:
    # Inside a git hook these name the hook's repository, and would override the folder.
    hidden = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}
    env = {name: value for name, value in os.environ.items() if name not in hidden}
    done = subprocess.run(["git", "-C", folder, *args], env=env, capture_output=True, check=False)
    if done.returncode == 0 or (may_find_nothing and done.returncode == 1):
        return done.stdout
    raise RuntimeError(f"git said: {done.stderr.decode(errors='replace').strip()}")


# Reading manifests


def _python_names(lines: list[Any]) -> Iterator[str]:
    for line in lines:
        # What follows the name tells a requirement from an option, a path or a URL.
        match = isinstance(line, str) and re.match(r"\s*(\w[\w.-]*)\s*($|[\[(<>=!~;@#\\])", line)
        if match:
            yield re.sub(r"[-_.]+", "-", match[1]).lower()


def _requirements(text: str) -> Iterator[str]:
    return _python_names(text.splitlines())


def _pyproject(text: str) -> Iterator[str]:
    data = tomllib.loads(text)
    project = data.get("project", {})
    poetry = data.get("tool", {}).get("poetry", {})
    for group in (
        project.get("dependencies", []),
        *project.get("optional-dependencies", {}).values(),
        *data.get("dependency-groups", {}).values(),
        *(table.get("dependencies", {}) for table in (poetry, *poetry.get("group", {}).values())),
    ):
        yield from _python_names([entry for entry in group if entry != "python"])


def _package_json(text: str) -> Iterator[str]:
    data = json.loads(text)
    for key in ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies"):
        yield from data.get(key, {}).keys()


def _cargo(text: str) -> Iterator[str]:
    data = tomllib.loads(text)
    for table in (data, data.get("workspace", {}), *data.get("target", {}).values()):
        for key in ("dependencies", "dev-dependencies", "build-dependencies"):
            yield from table.get(key, {}).keys()


def _go_mod(text: str) -> Iterator[str]:
    text = re.sub(r"//.*", "", text)
    for block, single in re.findall(r"^\s*require\b\s*(?:\(([^)]*)\)|(.+))", text, re.MULTILINE):
        yield from (line.split()[0] for line in (block or single).splitlines() if line.strip())


Parser = Callable[[str], Iterator[str]]

MANIFESTS: dict[str, tuple[str, Parser]] = {
    "pyproject.toml": ("python", _pyproject),
    "requirements*.txt": ("python", _requirements),
    "package.json": ("javascript", _package_json),
    "Cargo.toml": ("rust", _cargo),
    "go.mod": ("go", _go_mod),
}


def _manifest_kind(path: str) -> tuple[str, Parser] | None:
    *folders, name = path.split("/")
    if {"node_modules", "vendor"}.intersection(folders):
        return None
    if folders[-1:] == ["requirements"] and name.endswith(".txt"):
        name = "requirements.txt"
    return next((kind for pattern, kind in MANIFESTS.items() if fnmatchcase(name, pattern)), None)


# Wording


def _short(text: str, width: int = 100) -> str:
    """One printable line: names in git can hold line breaks, escape codes and stray bytes."""
    text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return text if len(text) <= width else text[: width - 1] + "…"


def _first(items: list[str], limit: int) -> list[str]:
    return items if len(items) <= limit else [*items[:limit], f"and {len(items) - limit} more"]


def _count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def _size(size: int) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"

"""The inbox in words. It is worded once, and then laid out for a terminal, Markdown or HTML."""

from __future__ import annotations

import re
from collections import Counter, UserString
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution.changed_files import is_suspect
from long_term_task.ledger.inbox_types import (
    Change,
    ChangedItem,
    Delivery,
    GoalDiff,
    InboxView,
    Moment,
    Named,
    Need,
    Paused,
    PlanChange,
    Running,
    SourceChange,
)
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.views import ticks
from long_term_task.templates import evidence, file_changes, inbox_screen, report, spending, waits
from long_term_task.templates.changes import in_words
from long_term_task.templates.inbox_screen import Entry, Page, Section
from long_term_task.templates.inbox_words import ACTIONS, NOTICES, WORDS
from long_term_task.templates.renderer import render
from long_term_task.text import format_duration, format_usage

_TASKS_SAMPLED = 5
_ROWS_SHOWN = 20
_COSTS_SHOWN = 3
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def language(tx: Transaction) -> str:
    """That of most of the newest top-level tasks."""
    newest = tx.scalars(tasks.listed().filter_by(parent_id=None).limit(_TASKS_SAMPLED)).all()
    counts = Counter(report.language(tx, task) for task in newest)
    return "zh" if counts["zh"] >= max(counts["en"], 1) else "en"


def show(work_dir: Path, view: InboxView, form: str, lang: str, timezone: str) -> str:
    page = Wording(lang, timezone, view["checked_at"]).page(view)
    if form == "text":
        return inbox_screen.fit(page, WORDS[lang])
    return render(
        work_dir, f"inbox.{form}", lang, page=page, words=WORDS[lang], inbox=view, code=code_span
    )


def code_span(command: str) -> UserString:
    """A Markdown code span. It is no `str`, so that the renderer doesn't escape its underscores."""
    ticks = "`" * (1 + max(map(len, re.findall("`+", command)), default=0))
    return UserString(f"{ticks}{command}{ticks}")


def _plain(text: str) -> str:
    return " ".join(_CONTROL.sub(" ", _COLOUR.sub("", text)).split())


def _entry(row: Named, text: str, **fields: Any) -> Entry:
    return Entry(_plain(row["task_name"]), text, task_id=row["task_id"], **fields)


@dataclass
class Wording:
    lang: str
    timezone: str
    now: str
    words: dict[str, str] = field(init=False)

    def __post_init__(self) -> None:
        self.words = WORDS[self.lang]

    def page(self, view: InboxView) -> Page:
        words = self.words

        def section(key: str, count: int, entries: list[Entry]) -> Section:
            return Section(key, words[key], count, entries)

        changes, finished, running, upcoming = (
            view["changes"], view["finished"], view["running"], view["upcoming"]
        )  # fmt: skip
        edits, paused = self._plan_changes(view["plan_changes"]), view["paused"]
        diffs = self._diffs(view["diffs"])
        sources = self._source_changes(view["source_changes"])
        delivered = view["delivered"]
        news = [
            section("delivered", len(delivered), [*map(self._delivery, delivered[:_ROWS_SHOWN])]),
            section("file_changes", len(diffs), diffs[:_ROWS_SHOWN]),
            section("changes", len(changes), [*map(self._change, changes[:_ROWS_SHOWN])]),
            section("source_changes", len(sources), sources[:_ROWS_SHOWN]),
            section("plan_changes", len(edits), edits[:_ROWS_SHOWN]),
            section("finished", len(finished), [*map(self._finished, finished[:_ROWS_SHOWN])]),
            section("under_way", len(running), [*map(self._running, running[:_ROWS_SHOWN])]),
            section("paused", len(paused), [*map(self._paused, paused[:_ROWS_SHOWN])]),
            section("upcoming", len(upcoming), [*map(self._upcoming, upcoming[:_ROWS_SHOWN])]),
        ]
        span = {"since": self.at(view["since"]), "now": self.at(self.now), "zone": self.timezone}
        return Page(
            span=words["span"].format(**span),
            needs=self.needs(view["needs_you"]),
            need_count=sum(1 + need["more"] for need in view["needs_you"]),
            sections=[each for each in news if each.count],
            notes=list(self._notes(view)),
        )

    def needs(self, needs: list[Need]) -> list[Entry]:
        """Entries of one kind in one top-level task go under the first of them."""
        firsts: dict[tuple[str, str | None], Entry] = {}
        for need in needs:
            entry = self.need(need)
            key = (entry.kind, need["top"]["task_id"] if need["top"] else need["task_id"])
            if (first := firsts.setdefault(key, entry)) is not entry:
                first.others.append(entry)
        return list(firsts.values())

    def need(self, need: Need) -> Entry:
        words, kind, reason = self.words, need["kind"], need["reason"]
        label, sentence, *labels = (
            NOTICES[kind][self.lang == "zh"]
            if kind in NOTICES
            else waits.words(reason, self.lang)[2:]
        )
        used = format_usage(need["used"], self.lang) if "used" in need else ""
        details = [(words["acceptance"], need.get("acceptance"))]
        details += [(words["last_no"], need.get("last_no"))]
        details += [(d["goal_id"], file_changes.line(d, self.lang)) for d in need.get("diffs", ())]
        details += [(each["title"], each["excerpt"]) for each in reversed(need.get("results", []))]
        details += [(words["options"], " / ".join(need.get("options", ())))]
        failed = need["tally"]["failures"] if "tally" in need else []
        details += [(each["item"] or each["title"], each["error"]) for each in failed]
        top = need["top"]["task_name"] if need["top"] else ""
        names = (top, (need["task_name"] or "").removeprefix(top and f"{top}: "))
        commands = zip(labels, (need["command"], need["other_command"]), strict=False)
        times = {"at": self.at(need["since"]), "until": self.at(need.get("until", self.now))}
        waited = words["waited"].format(self._between(need["since"], self.now))
        said = sentence.format_map({**need, "used": used, **times})
        return Entry(
            name=_plain(" › ".join(filter(None, names))),
            text=_plain(said),
            lines=list(filter(None, map(_plain, said.split("\n")))),
            kind="rejected" if need.get("rejected") else kind,
            label=label,
            note=f"{waited} · {words['is_paused']}" if need.get("paused") else waited,
            details=[_plain(name + words["colon"] + text) for name, text in details if text],
            commands=[(name, _plain(command)) for name, command in commands if command],
            folded=need["more"],
            read=f"ltt next {need['task_id']}" if kind == "approval" else "",
            left_out=need.get("left_out", 0),
            task_id=need["task_id"],
        )

    def _change(self, change: Change) -> Entry:
        words = self.words
        counts = {key: change[key] for key in ("new", "corrected", "retracted", "gone")}
        tallies = (
            words["tally"].format(count=n, mark=words[key]) for key, n in counts.items() if n
        )
        details = [*map(self._changed_item, change["items"])]
        return _entry(
            change,
            words["comma"].join(tallies),
            details=details,
            commands=[(words["read"], change["command"])],
        )

    def _changed_item(self, item: ChangedItem) -> str:
        """The mark comes first, since the end of a line may be cut off."""
        words = self.words
        head = words[item["mark"] if item["certain"] else "possibly"]
        text = words["was"].format_map(item) if item["previous"] else item["text"]
        if "evidence" in item:
            label = evidence.label(item, self.lang, has_sources=True)
            head = label if item["mark"] == "gone" else head + words["comma"] + label
            text += f" · {item['source']}" if item["source"] else ""
        return head + words["colon"] + _plain(text)

    def _delivery(self, delivery: Delivery) -> Entry:
        words, results = self.words, delivery["results"]
        details = [
            evidence.warning(r, self.lang)
            + _plain((r["item"] or r["title"]) + words["colon"] + r["text"])
            + "…" * bool(r["left_out"])
            for r in results
        ]
        more = delivery["count"] - len(results)
        times = f" · {words['times'].format(delivery['cycles'])}" * (delivery["cycles"] > 1)
        return _entry(
            delivery,
            self.at(delivery["at"]) + times,
            details=details + [words["more"].format(more)] * bool(more),
            commands=[(words["read"], delivery["command"])],
        )

    def _diffs(self, diffs: list[GoalDiff]) -> list[Entry]:
        """A goal that touched tests has an entry of its own. A task's others share one."""
        entries, by_task = [], dict[str, list[GoalDiff]]()
        colon, see = self.words["colon"], self.words["diff"]
        for each in diffs:
            if is_suspect(each):
                name = _plain(f"⚠ {each['task_name']} › {each['goal_id']}")
                details = [_plain(line) for line in file_changes.warnings(each, self.lang)]
                entry = Entry(name, details[0], task_id=each["task_id"])
                entry.commands = [(see, each["command"])]
                unwarned: GoalDiff = {**each, "put_back": []}
                rest = file_changes.line(unwarned, self.lang)
                whole = colon.join(filter(None, (each["title"], rest)))
                entry.details = [*details[1:], _plain(whole)]
                entries.append(entry)
            else:
                by_task.setdefault(each["task_id"], []).append(each)
        for task_id, own in by_task.items():
            entry = _entry(own[0], file_changes.total(own, self.lang))
            entry.details = [
                _plain(d["title"] + colon + file_changes.line(d, self.lang))
                for d in own[:_ROWS_SHOWN]
            ]
            entry.commands = [(see, own[0]["command"] if len(own) == 1 else f"ltt diff {task_id}")]
            entries.append(entry)
        return entries

    def _source_changes(self, changes: list[SourceChange]) -> list[Entry]:
        """One entry for each source, with its latest change first."""
        by_source: dict[tuple[str, str], list[SourceChange]] = {}
        for change in changes:
            by_source.setdefault((change["task_id"], change["source"]), []).append(change)
        return list(map(self._source_change, by_source.values()))

    def _source_change(self, changes: list[SourceChange]) -> Entry:
        words, last = self.words, changes[0]
        lines = [runs for each in changes for runs in each["words"]]
        details = [_plain(in_words(runs)) for runs in lines[:_ROWS_SHOWN]]
        count = len(lines) + sum(each["more"] for each in changes)
        more = [words["more"].format(count - len(details))] * (count > len(details))
        times = f" · {words['times'].format(len(changes))}" * (len(changes) > 1)
        return _entry(
            last,
            _plain(last["source"]) + times,
            details=details + more,
            commands=[(words["read"], f"ltt report {last['task_id']}")],
        )

    def _finished(self, moment: Moment) -> Entry:
        return _entry(moment, self.at(moment["at"]) + self._ticks(moment))

    def _paused(self, paused: Paused) -> Entry:
        said = waits.words(paused["reason"], self.lang)
        resume = said.action, f"ltt resume {paused['task_id']}"
        text = said.line.format(
            at=self.at(paused["at"]), until=self.at(paused.get("until", self.now))
        )
        return _entry(paused, text, commands=[resume])

    def _ticks(self, row: Moment | Running) -> str:
        said = ticks.in_words(row["ticks"], self.lang) if "ticks" in row else ""
        return said and f" · {said}"

    def _plan_changes(self, changes: list[PlanChange]) -> list[Entry]:
        """One entry for each task, which leads with what matters most."""
        entries: dict[str, Entry] = {}
        for change in changes:
            new = _entry(change, _plain(self._plan_change(change)))
            if (first := entries.setdefault(change["task_id"], new)) is not new:
                first.details.append(new.text)
        return list(entries.values())

    def _plan_change(self, change: PlanChange) -> str:
        words, by, count = self.words, change["by"], change["count"]
        who = words[{None: "by_owner", "mcp": "by_mcp"}.get(by, "by_goal")].format(by)
        action = ACTIONS[change["action"]][self.lang == "zh"]
        titles = words["comma"].join(f"“{each}”" for each in change["titles"])
        if change["refused"]:
            said = words["refused"].format(who=who, action=f"{action} {titles}".strip())
            return f"{said} ({words['times'].format(count)})" if count > 1 else said
        return words["made"].format(who=who, action=action, count=count) + words["colon"] + titles

    def _running(self, running: Running) -> Entry:
        words, until = self.words, running["until"]
        state = waits.words(running["reason"], self.lang).line.format(
            waited=self._between(running["since"], self.now), until=until and self.at(until)
        )
        parts = (
            state,
            words["steps"].format(running["steps"]),
            running["subtasks"] and words["subtasks"].format(running["subtasks"]),
        )
        text = words["comma"].join(filter(None, parts)) + self._ticks(running)
        title = f" · {running['title']}" if running["title"] else ""
        return _entry(running, _plain(text + title))

    def _upcoming(self, moment: Moment) -> Entry:
        left = self._between(self.now, moment["at"])
        due = self.words["due"].format(at=self.at(moment["at"]), left=left)
        return _entry(moment, due + self._ticks(moment))

    def _notes(self, view: InboxView) -> Iterator[str]:
        words = self.words
        states = {each["state"] for each in view["running"]} - {"running", "caller"}
        if not view["service_up"] and (view["upcoming"] or states):
            yield words["no_service"]
        used = format_usage(view["usage"], self.lang) or words["no_usage"]
        if view["unpriced_runs"]:
            used += words["comma"] + words["unpriced"].format(view["unpriced_runs"])
        yield words["cost"] + words["colon"] + used
        if len(view["costs"]) > 1 and (priced := [each for each in view["costs"] if each["usd"]]):
            yield " · ".join(
                f"{_plain(each['task_name'])} {format_usage({**each, 'tokens': None, 'runs': 0})}"
                for each in priced[:_COSTS_SHOWN]
            )
        yield from spending.notes(view, self.lang)
        if view["quiet"]:
            yield words["quiet"].format(view["quiet"])

    def at(self, moment: str) -> str:
        local = datetime.fromisoformat(moment).astimezone(ZoneInfo(self.timezone))
        is_near = abs(local - datetime.fromisoformat(self.now)).days < 180
        return local.strftime("%m-%d %H:%M" if is_near else "%Y-%m-%d %H:%M")

    def _between(self, start: str, end: str) -> str:
        seconds = (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()
        return format_duration(seconds // 60 * 60 if seconds > 60 else max(seconds, 1))

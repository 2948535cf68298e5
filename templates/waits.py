"""Each reason to wait, in both languages. Every view and message takes its words from here."""

from __future__ import annotations

from typing import Any, NamedTuple

from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.lifecycle import waits
from long_term_task.ledger.lifecycle.waits import Wait
from long_term_task.ledger.times import iso
from long_term_task.text import format_duration, format_usage, one_line, shorten, without_traceback

_SHOWN = 3


class Words(NamedTuple):
    sentence: str
    remedy: str = ""
    label: str = ""
    """With `line`, the short form, for a view of many tasks."""
    line: str = ""
    action: str = ""
    other_action: str = ""


_RAISE = "Raise `budget` in its task file, apply that, and run `{command}`."
_RAISE_ZH = "请调高任务文件中的 `budget` 并 apply，再运行 `{command}`。"

# fmt: off
WORDS = {
    "budget": (
        Words("This cycle has spent its budget.", _RAISE,
              "Budget spent", "Used {used}", "Raise its budget, apply that, then"),
        Words("本轮预算已用尽。", _RAISE_ZH, "预算用尽", "已用 {used}", "调高 budget 并 apply 后"),
    ),
    "budget_raised": (
        Words("The task is paused, but its budget has room again.", "Run `{command}`.",
              "Budget raised", "Used {used}, and still paused", "Carry on"),
        Words("预算已调高，任务仍处于暂停。", "请运行 `{command}`。",
              "预算已调高", "已用 {used}，仍在暂停", "继续"),
    ),
    "failing": (
        Words("The task is paused, as it keeps failing.",
              "See `{other}`, fix the cause, and run `{command}`.",
              "Paused, keeps failing", "{text}", "Fix that, then", "Logs"),
        Words("任务连续失败，已暂停。", "请查看 `{other}`，修复后运行 `{command}`。",
              "连续失败，已暂停", "{text}", "修复后", "日志"),
    ),
    "interrupted": (
        Words("The task is paused because its run was interrupted.",
              "Run `{command}`, or `{other}` to keep it paused.",
              "Interrupted", "Paused since then", "Carry on", "Keep paused"),
        Words("执行被中断，任务已暂停。", "用 `{command}` 继续，或用 `{other}` 保持暂停。",
              "已中断", "中断后一直暂停", "继续", "保持暂停"),
    ),
    "imported": (
        Words("The task is paused, as it was imported.", "Look it over, and run `{command}`.",
              "Imported", "not yet resumed", "Resume"),
        Words("任务是导入的，已暂停。", "请检查后运行 `{command}`。", "已导入", "尚未恢复", "恢复"),
    ),
    "paused": (
        Words("The task is paused.", "`{command}` lifts that.", "Paused", "since {at}", "Resume"),
        Words("任务已暂停。", "可用 `{command}` 恢复。", "已暂停", "自 {at} 起", "恢复"),
    ),
    "timed_pause": (
        Words("The task is paused, and resumes by itself in {left}.",
              "`{command}` lifts that now, and `{other}` keeps it paused.",
              "Paused", "resumes by itself at {until}", "Resume"),
        Words("任务已暂停，{left} 后自动恢复。",
              "可用 `{command}` 立即恢复，或用 `{other}` 保持暂停。",
              "已暂停", "将于 {until} 自动恢复", "恢复"),
    ),
    "approval": (
        Words("{goal} has waited {waited} for approval.", "A person gives it with `{command}`.",
              "Approval", "{title}", "Yes", "No"),
        Words("{goal}已等待审批 {waited}。", "须由人工批准：`{command}`。",
              "待审批", "{title}", "同意", "驳回"),
    ),
    "question": (
        Words("{goal} has waited {waited} for an answer: {text}",
              "A person gives it with `{command}`.", "Question", "{text}", "Answer"),
        Words("{goal}已等待回答 {waited}：{text}", "须由人工回答：`{command}`。",
              "待回答", "{text}", "回答"),
    ),
    "orphaned": (
        Words("Whoever was working on the task is gone.",
              "Run `{command}` to carry on from where it stopped.",
              "Orphaned", "Whoever was working on it is gone", "Carry on"),
        Words("执行任务的进程或智能体已不在。", "运行 `{command}` 可从中断处继续。",
              "执行者失联", "执行它的进程或智能体已不在", "继续"),
    ),
    "failed": (
        Words("{goal} failed for good: {text}",
              "See `{other}`, fix the cause, and run `{command}`.",
              "Failed", "{title}: {text}", "Carry on", "Logs"),
        Words("{goal}已失败：{text}", "请查看 `{other}`，修复后运行 `{command}`。",
              "已失败", "{title}：{text}", "继续", "日志"),
    ),
    "rejected": (
        Words("{goal} was rejected: {text}", "To have the work redone, run `{command}`.",
              "Rejected", "{title}: {text}", "Redo"),
        Words("{goal}被驳回：{text}", "如需重做，请运行 `{command}`。",
              "已驳回", "{title}：{text}", "重做"),
    ),
    "not_done": (
        Words("{goal} failed for good: {text}",
              "Once you have done it, report it with `ltt done {task_id} {goal_id}`.",
              "Failed", "{title}: {text}", "Carry on", "Give it new tries"),
        Words("{goal}已失败：{text}", "完成后用 `ltt done {task_id} {goal_id}` 汇报。",
              "已失败", "{title}：{text}", "继续", "重新尝试"),
    ),
    "missed_slot": (
        Words("The slot at {at} has come, and nothing has run it.",
              "Run `{command}` now, and `{other}` to have slots run by themselves.",
              "Missed slot", "Nothing ran it at {at}", "Run now", "From now on"),
        Words("{at} 应执行，但没有执行。", "现在请运行 `{command}`；`{other}` 可让它今后自动执行。",
              "错过定时", "{at} 应执行，但没有执行", "现在执行", "今后自动执行"),
    ),
    "skipped_slot": (
        Words("The slot at {at} was skipped, as nothing ran it within max_lateness.",
              "Keep `{other}` running. To do the work late, run `{command}`.",
              "Missed slot", "Nothing ran it at {at}", "Run now", "From now on"),
        Words("{at} 的定时超过了 max_lateness，已被跳过。",
              "请保持 `{other}` 运行。补做：`{command}`。",
              "错过定时", "{at} 应执行，但没有执行", "现在执行", "今后自动执行"),
    ),
    "cap": (
        Words("{goal} waits until {until}, as all tasks together have reached their cap.",
              "To go on sooner, raise `budget` in the settings that `{command}` shows.",
              "Cap reached", "Agents wait until {until}",
              "To go on sooner, raise the budget in"),
        Words("所有任务的总花费已达上限，{goal}将等到 {until}。",
              "如需提前继续，请调高 `{command}` 中的 `budget`。",
              "总预算用尽", "智能体将等到 {until}",
              "如需提前继续，请调高 budget"),
    ),
    "put_off": (
        Words("{goal} has put itself off until {until}.", "Run `{command}` to have it tried now.",
              "Put off", "{title}: until {until}", "Try now", "If it can wait"),
        Words("{goal}已推迟到 {until}。", "如需现在执行，请运行 `{command}`。",
              "长期推迟", "{title}：推迟到 {until}", "现在执行", "暂时不做"),
    ),
    "stalled": (
        Words("There has been no progress for {waited}.",
              "Run `{command}`, or `{other}` if it can wait.",
              "Stalled", "No progress since {at}", "Carry on", "If it can wait"),
        Words("已有 {waited} 没有进展。", "请运行 `{command}`；暂时不做可用 `{other}`。",
              "无进展", "{at} 之后没有进展", "继续", "暂时不做"),
    ),
    "partly_failed": (
        Words("This cycle has {tally[done]} done, {tally[failed]} failed.",
              "To retry just those, run `{command}`.",
              "Partly failed", "{tally[done]} done, {tally[failed]} failed", "Retry those", "See"),
        Words("本轮 {tally[done]} 项完成，{tally[failed]} 项失败。", "只重试失败项：`{command}`。",
              "部分失败", "{tally[done]} 项完成，{tally[failed]} 项失败", "重试失败项", "查看"),
    ),
    "branch_ready": (
        Words("The branch {text} is ready.", "See `{other}`, and merge it with `{command}`.",
              "Branch ready", "{text}", "Merge", "See"),
        Words("分支 {text} 已就绪。", "请查看 `{other}`，再用 `{command}` 合并。",
              "分支已就绪", "{text}", "合并", "查看"),
    ),
    "stopped": (
        Words("{goal} is next, but the task was stopped.", "`{command}` runs it.",
              "Stopped", "{title} is next", "Carry on"),
        Words("下一步是{goal}，但任务已停止。", "执行命令：`{command}`。",
              "已停止", "下一步是{title}", "继续"),
    ),
    "not_started": (
        Words("{goal} is next.", "`{command}` runs it.",
              "Not started", "{title} is first", "Start"),
        Words("下一步是{goal}。", "执行命令：`{command}`。", "尚未启动", "第一步是{title}", "启动"),
    ),
    "running": (
        Words("{goal} is in progress.", line="running for {waited}"),
        Words("{goal}正在进行。", line="已运行 {waited}"),
    ),
    "turn": (
        Words("{goal} waits for its turn in the working tree, behind {text}.",
              line="has waited {waited} for its turn in the working tree"),
        Words("{goal}在等待轮到它使用工作区，排在 {text} 之后。",
              line="等待使用工作区，已等 {waited}"),
    ),
    "usage_limit": (
        Words("{goal} waits until {until}, as its agent has reached a usage limit.",
              line="at a usage limit until {until}"),
        Words("智能体用量已达上限，{goal}将等到 {until}。", line="用量已达上限，{until} 继续"),
    ),
    "unavailable": (
        Words("{goal} waits until {until}, as its agent is overloaded or can't be reached.",
              line="agent unavailable, next try at {until}"),
        Words("智能体暂不可用，{goal}将等到 {until}。", line="智能体暂不可用，{until} 重试"),
    ),
    "source_down": (
        Words("{goal} waits until {until}, as its source is busy or can't be reached.",
              line="source unavailable, next try at {until}"),
        Words("来源暂时无法访问，{goal}将等到 {until}。", line="来源暂时无法访问，{until} 重试"),
    ),
    "verifier_failed": (
        Words("{goal} waits until {until}, as its verifier gave no verdict.",
              line="no verdict, next try at {until}"),
        Words("验证者未给出结论，{goal}将等到 {until}。", line="验证者未给出结论，{until} 重试"),
    ),
    "place": (
        Words("{goal} waits for a place: LTT_MAX_AGENTS limits the unattended agents at work.",
              line="has waited {waited} for a place among the agents"),
        Words("{goal}在等待名额：LTT_MAX_AGENTS 限制了同时运行的智能体数。",
              line="等待智能体名额，已等 {waited}"),
    ),
    "retry": (
        Words("{goal} waits until {until} to be tried again.", line="next try at {until}"),
        Words("{goal}将等到 {until} 再试。", line="{until} 重试"),
    ),
    "deferred": (
        Words("{goal} is put off until {until}.", line="put off until {until}"),
        Words("{goal}推迟到 {until}。", line="推迟到 {until}"),
    ),
    "ready": (
        Words("{goal} is next, and the service will run it.", line="ready to go on"),
        Words("下一步是{goal}，服务会执行它。", line="可以继续执行"),
    ),
    "no_service": (
        Words("{goal} is next, but the service is down.", "`{command}` runs it.",
              line="ready, but the service is down"),
        Words("下一步是{goal}，但服务未启动。", "执行命令：`{command}`。",
              line="可以继续执行，但服务未启动"),
    ),
    "caller": (
        Words("{goal} is yours to do.", 'Report it with `{command} --result "…"`.',
              line="has waited {waited} for its caller"),
        Words("{goal}由你来做。", '完成后汇报：`{command} --result "…"`。',
              line="等待调用方，已等 {waited}"),
    ),
    "subtasks": (
        Words("{goal} waits for its subtasks ({count} open).", "`{command}` lists them.",
              line="waits for its subtasks"),
        Words("{goal}在等待 {count} 个子任务。", "用 `{command}` 查看。", line="等待子任务"),
    ),
    "slot": (
        Words("The next slot is due at {until}.", line="next slot in {left}"),
        Words("下次定时执行在 {until}。", line="{left} 后定时执行"),
    ),
    "complete": (
        Words("The task is complete.", "`{command}` starts a new cycle."),
        Words("任务已完成。", "`{command}` 可开始新一轮。"),
    ),
}
# fmt: on
_SUBTASK = ("Subtask “{}”: ", "子任务“{}”：")
_THE_TASK = ("The task", "任务")


def words(reason: str, lang: str = "en") -> Words:
    return WORDS[reason][lang == "zh"]


def say(wait: Wait, now: float, top_id: str, lang: str = "en") -> tuple[str, str]:
    """What is so, and what to do about it, as seen from the task `top_id`."""
    said, values = words(wait.reason, lang), values_of(wait, now, lang)
    where = "" if wait.task.id == top_id else _SUBTASK[lang == "zh"].format(values["name"])
    remedy = said.remedy.format_map(values) if wait.command else ""
    return where + said.sentence.format_map(values), remedy


def lines(found: list[Wait], now: float, top_id: str, lang: str = "en") -> list[str]:
    """The few most pressing, each with its remedy."""
    pairs = (say(each, now, top_id, lang) for each in waits.one_of_each(found)[:_SHOWN])
    space = "" if lang == "zh" else " "
    stop = {"en": ".", "zh": "。"}[lang]
    return [
        f"{text}{'' if text[-1] in '.?!。？！' else stop}{space}{remedy}".strip()
        for text, remedy in pairs
    ]


def next_step(tx: Transaction, task: Task) -> str:
    """What the task needs now, with the commands for it."""
    return " ".join(lines(waits.of_task(tx, task), tx.now, task.id))


def in_short(wait: Wait, now: float) -> str:
    """For a list of tasks, which says since when by itself."""
    said, values = words(wait.reason), values_of(wait, now)
    if "used" in values:
        values["used"] = format_usage(values["used"])
    if wait.reason == "running" or (wait.rule.section == "paused" and not wait.until):
        return values["title"] if wait.reason == "running" else said.label.lower()
    return ": ".join(filter(None, (said.label.lower(), said.line.format_map(values))))


def values_of(wait: Wait, now: float, lang: str = "en") -> dict[str, Any]:
    title = shorten(one_line(wait.goal.title), 200) if wait.goal else ""
    return {
        **wait.details,
        "task_id": wait.task.id,
        "name": shorten(one_line(wait.task.name), 80),
        "goal_id": wait.goal and wait.goal.id,
        "goal": f"“{title}”" if wait.goal else _THE_TASK[lang == "zh"],
        "title": title,
        "text": one_line(shorten(without_traceback(wait.text), 300)),
        "command": wait.command,
        "other": wait.other_command,
        "at": iso(wait.since),
        "until": iso(wait.until or now),
        "waited": format_duration(max(now - wait.since, 0)),
        "left": format_duration(max((wait.until or now) - now, 0)),
    }

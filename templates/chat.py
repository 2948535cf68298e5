"""What ltt says in a chat that takes replies: a matter to decide, and what became of a reply."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from sqlalchemy import select

from long_term_task.ledger import chat, page_address
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import approvals
from long_term_task.ledger.execution.decisions import Decision
from long_term_task.templates import file_changes, report
from long_term_task.templates.renderer import excerpt
from long_term_task.text import one_line, shorten, without_codes

# Characters of each of the users' texts, in each draft.
_ROOMS = (3500, 2500, 1800, 1200, 800, 500, 300, 200, 120, 80, 50, 30, 15)
_DIFFS_SHOWN = 5
_LABEL_CHARS = 40

_WORDS = {
    "approval": ("{name} needs your approval", "{name} 需要你批准"),
    "question": ("{name} has a question", "{name} 有问题要问你"),
    "permission": ("{name} asks for a permission", "{name} 请求一项权限"),
    "acceptance": ("Approve if:", "批准条件："),
    "diffs": (
        "Changed files (the changes themselves are not shown):",
        "改动的文件（未显示具体改动）：",
    ),
    "failures": ("Failed, and missing from the work:", "以下各项已失败，不在成果中："),
    "results": ("Results:", "结果："),
    "more": ("… and {count} more", "……另有 {count} 项"),
    "cut": (
        "⚠ It didn't all fit: {count:,} characters are not shown. Read it all on your page.",
        "⚠ 内容未能全部显示：还有 {count:,} 个字符。请在你的页面上查看全文。",
    ),
    "paused": ("The task is paused, and stays so.", "任务已暂停，回复不会恢复它。"),
    "yes": ("Yes", "是"),
    "no": ("No", "否"),
    "how_approval": ("“yes”, “no” or “no: REASON”", "“是”、“否”或“否：原因”"),
    "how_yes_or_no": ("“yes” or “no”", "“是”或“否”"),
    "how_options": (
        "an option's number, such as #1, or your own answer",
        "选项编号（如 #1）或你的回答",
    ),
    "how_answer": ("your answer", "你的回答"),
    "how_tell": ("an instruction for its agents, if you have one", "给智能体的指示（如有）"),
    "by_reply": ("Reply to this message with {how}. [{code}]", "请回复这条消息：{how}。[{code}]"),
    "by_code": ("Send {code} and then {how}.", "请发送 {code}，后接{how}。"),
    "approved": ("Approved: {title}", "已批准：{title}"),
    "rejected": ("Rejected: {title}\n{text}", "已拒绝：{title}\n{text}"),
    "answered": (
        "Your answer for “{title}” is recorded:\n{text}",
        "已记录你对“{title}”的回答：\n{text}",
    ),
    "told": ("Its agents are told:\n{text}", "已告知智能体：\n{text}"),
    "stays_stopped": (
        "The task has stopped, and this doesn't restart it. Do that on your page.",
        "任务已停止，这条指示不会重启它。请在你的页面上继续。",
    ),
    "nothing": ("Nothing was recorded.", "未记录任何内容。"),
    "unclear": ("That reply was not one of the choices.", "这条回复不是可选的答复之一。"),
    "stale": (
        "That matter has been settled, or has changed since that message.",
        "该事项已有结论，或在那条消息之后有了变化。",
    ),
    "used": (
        "That code has been used, and each counts once.",
        "该代码已用过，每个代码只能用一次。",
    ),
    "not_asked": ("That message asked nothing.", "那条消息没有需要决定的事项。"),
    "edited": (
        "ltt had already read that message, so an edit changes nothing.",
        "ltt 已读过那条消息，编辑不会生效。",
    ),
    "refused": ("{text}", "{text}"),
    "unbound_reply": (
        "ltt can't tell what that is about. Use Reply on a task's message, or press its button.",
        "ltt 无法确定这条消息针对哪件事。请对任务的消息使用“回复”，或点击其按钮。",
    ),
    "unbound_code": (
        "ltt can't tell what that is about. Begin with the code from a task's message.",
        "ltt 无法确定这条消息针对哪件事。请以任务消息中的代码开头。",
    ),
    "test": ("This is a test message from ltt.", "这是 ltt 的测试消息。"),
}
_RECORDED = ("approved", "rejected", "answered", "told")


def say(key: str, lang: str, **values: object) -> str:
    return _WORDS[key][lang == "zh"].format(**values)


def language(tx: Transaction, task: Task | None) -> str:
    """With no task, that of the newest one."""
    newest = select(Task).filter_by(deleted_at=None).order_by(Task.created_at.desc()).limit(1)
    task = task or tx.scalar(newest)
    return report.language(tx, task) if task else "en"


def decision(tx: Transaction, asked: Decision, lang: str) -> Iterator[tuple[str, str]]:
    """Ever shorter drafts, which need no transaction. Each says how much it leaves out."""
    task, goal, question = asked.task, asked.goal, asked.question
    matter = None if question else approvals.matter_of(tx, task, goal)
    kind = "permission" if question and question.about == "permission" else asked.kind
    link = [url] if (url := page_address.public_link(tx, task.id, goal.id)) else []

    def draft(room: int) -> tuple[str, str]:
        left_out = 0

        def fit(text: str) -> str:
            nonlocal left_out
            shown = shorten(text := without_codes(text), room)
            left_out += len(text) - len(shown)
            return shown

        parts = [[one_line(fit(goal.title))]]
        if question:
            options = enumerate([] if question.about else question.options, 1)
            parts += [[fit(question.text)], [f"#{n} {one_line(fit(each))}" for n, each in options]]
        elif matter:
            if goal.spec.acceptance:
                parts.append([say("acceptance", lang), fit(goal.spec.acceptance)])
            parts += _work(matter, fit, lang)
            left_out += matter.chars - sum(len(approvals.text_of(each)) for each in matter.latest)
        parts.append([say("cut", lang, count=left_out)] * (left_out > 0) + link)
        parts.append([say("paused", lang)] * bool(task.paused_by))
        body = "\n\n".join("\n".join(lines) for lines in parts if lines)
        return say(kind, lang, name=_name(task)), body

    return map(draft, _ROOMS)


def _work(matter: approvals.Matter, fit: Callable[[str], str], lang: str) -> list[list[str]]:
    diffs = [
        f"• {each['goal_id']}: {fit(file_changes.line(each, lang))}"
        for each in matter.diffs[:_DIFFS_SHOWN]
    ]
    if more := len(matter.diffs) - len(diffs):
        diffs.append(f"• {say('more', lang, count=more)}")
    results = [
        f"• {one_line(fit(each['title']))}: {fit(approvals.text_of(each))}"
        for each in matter.latest
    ]
    failures = [fit(matter.failures)] if matter.failures else []
    sections = {"failures": failures, "diffs": diffs, "results": results}
    return [[say(heading, lang), *lines] for heading, lines in sections.items() if lines]


def choices(asked: Decision, lang: str) -> tuple[str, list[tuple[str, str]]]:
    """The key of the words on how to reply, and each button's label and reply."""
    if asked.question and not asked.question.about:
        options = enumerate(asked.question.options, 1)
        buttons = [
            (excerpt(f"#{n} {one_line(each)}", _LABEL_CHARS), f"#{n}") for n, each in options
        ]
        return "how_options" if buttons else "how_answer", buttons
    buttons = [(say(each, lang), each) for each in ("yes", "no")]
    return "how_yes_or_no" if asked.question else "how_approval", buttons


def footer(how: str, code: str, lang: str, has_replies: bool) -> str:
    return say("by_reply" if has_replies else "by_code", lang, how=say(how, lang), code=code)


def notice(what: chat.Notice, task: Task | None, lang: str, has_replies: bool) -> tuple[str, str]:
    key = what.outcome
    if key == "unbound":
        key = "unbound_reply" if has_replies else "unbound_code"
    said = say(key, lang, title=what.title, text=without_codes(what.text)).strip()
    if key == "told" and task and task.status in ("failed", "paused"):
        said += f"\n\n{say('stays_stopped', lang)}"
    if key not in _RECORDED:
        said = f"{say('nothing', lang)}\n{said}"
    return _name(task) if task else "ltt", said


def _name(task: Task) -> str:
    return excerpt(one_line(without_codes(task.name)), 80)

"""The form for an approval or a question: a name, a Markdown description and a JSON Schema."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from long_term_task.ledger import page_address
from long_term_task.ledger.db.models import Goal, Question
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import approvals
from long_term_task.ledger.execution.decisions import Decision
from long_term_task.ledger.plans import graph
from long_term_task.templates import file_changes, markdown, report
from long_term_task.templates.renderer import excerpt, language_of
from long_term_task.text import one_line

_NAME_CHARS = 80
_RESULT_CHARS = 6000
_GOALS_OFFERED = 50
_BREAK = "\ufdd0"  # Unicode sets it aside for a program's own use.
_COLOURS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")

WORDS = {
    "en": {
        "approval": "Approve: {matter} ({task})",
        "question": "Question: {matter} ({task})",
        "how": "To answer, open the ⋮ menu at the top right and choose Resume.",
        "page": "[Read it in full and answer on your ltt page]({url}), or scroll down.",
        "on_page": "Or answer on your ltt page: {url}",
        "live": "This is a copy, which stands still while the service is down. "
        "[Your ltt page]({url}) is live, and has the buttons.",
        "sends": "Resume sends your answer, also if it is a no.",
        "about": "Task {task}, cycle {cycle}",
        "acceptance": "To be accepted",
        "files": "Files changed by {title}",
        "last_no": "The last no",
        "failures": "Failed, and missing from the work",
        "result": "Result of {title}",
        "unread": "**{count:,} characters are not shown.** Read it all with {command}.",
        "decision": "Do you approve?",
        "yes": "Yes",
        "no": "No",
        "reason": "Reason",
        "reason_help": "A no needs one. With a yes, it is a note for the later goals.",
        "redo": "After a no, redo from",
        "redo_help": "That goal and those after it are done again, and you are asked again.",
        "no_redo": "If you choose none, a no fails the task.",
        "option": "Choose an answer",
        "answer": "Your answer",
        "own_answer": "Or write your own, or add to your choice",
        "refused": "Nothing was recorded.",
        "needs_decision": "Choose yes or no.",
        "needs_reason": "A no needs a reason.",
        "needs_answer": "Give an answer.",
        "closed": "It was settled elsewhere, or it has changed, or its task is paused.",
        "too_late": "Nothing was recorded: it had been settled, changed or paused.",
        "cancelled": "Cancelling is no answer, so it is asked again in a new run.",
        "links": "Answer here",
    },
    "zh": {
        "approval": "审批：{matter}（{task}）",
        "question": "提问：{matter}（{task}）",
        "how": "请打开右上角的 ⋮ 菜单，选择 Resume 作答。",
        "page": "[在 ltt 页面查看全文并作答]({url})，或向下滚动在此作答。",
        "on_page": "也可以在 ltt 页面作答：{url}",
        "live": "这是一份副本，服务停止后不再更新。[ltt 页面]({url})实时更新，并可直接操作。",
        "sends": "无论批准还是驳回，都点击 Resume 提交。",
        "about": "任务 {task}，第 {cycle} 轮",
        "acceptance": "验收标准",
        "files": "{title}改动的文件",
        "last_no": "上次驳回的理由",
        "failures": "以下各项已失败，不在成果中",
        "result": "“{title}”的结果",
        "unread": "**另有 {count:,} 字未显示。** 查看全文：{command}",
        "decision": "是否批准？",
        "yes": "批准",
        "no": "驳回",
        "reason": "理由",
        "reason_help": "驳回时必填。批准时填写的内容会作为备注交给后续目标。",
        "redo": "驳回后从哪个目标重做",
        "redo_help": "该目标及其后的目标会重做，然后再次请你审批。",
        "no_redo": "如果不选，驳回会使任务失败。",
        "option": "选择一个回答",
        "answer": "你的回答",
        "own_answer": "或自行填写，也可补充所选的回答",
        "refused": "未记录任何内容。",
        "needs_decision": "请选择批准或驳回。",
        "needs_reason": "驳回需要填写理由。",
        "needs_answer": "请填写回答。",
        "closed": "此事已在别处处理，或内容已有变化，或任务已暂停。",
        "too_late": "未记录任何内容：此事已在别处处理、已有变化或已暂停。",
        "cancelled": "取消不算作答，此事会在新的运行中再次提出。",
        "links": "在此作答",
    },
}


@dataclass(frozen=True)
class Form:
    name: str
    description: str
    schema: dict[str, Any]
    lang: str
    page_url: str | None

    @property
    def how(self) -> str:
        """For the run's page, where no form is in sight."""
        words = WORDS[self.lang]
        on_page = [words["on_page"].format(url=self.page_url)] if self.page_url else []
        return " ".join([words["how"], *on_page])


def for_decision(tx: Transaction, decision: Decision) -> Form:
    task, goal, question = decision.task, decision.goal, decision.question
    lang = report.language(tx, task)
    if question and lang == "en":
        lang = language_of(task.spec.lang, [question.text])
    words = WORDS[lang]
    matter = excerpt(one_line(question.text if question else goal.title), _NAME_CHARS)
    url = page_address.link(tx, task.id, goal.id)
    parts = [
        f"### {markdown.escape(goal.title)}",
        markdown.escape(words["about"].format(task=task.name, cycle=task.cycle)),
        *([words["page"].format(url=url)] if url else []),
        *([_quoted(question.text)] if question else _under_approval(tx, decision, lang)),
    ]
    schema = _for_question(question, words) if question else _for_approval(tx, decision, words)
    return Form(
        words[decision.kind].format(matter=matter, task=excerpt(task.name, _NAME_CHARS)),
        "\n\n".join(parts),
        {"type": "object", "additionalProperties": False, **schema},
        lang,
        url,
    )


def asked_again(form: Form, why: str, given: dict[str, Any]) -> Form:
    """The form with the reason at its top, and filled in as it was sent."""
    fields = {
        name: field | ({"default": given[name]} if given.get(name) else {})
        for name, field in form.schema["properties"].items()
    }
    description = f"**{WORDS[form.lang]['refused']}**\n\n{_quoted(why)}\n\n{form.description}"
    return replace(form, description=description, schema=form.schema | {"properties": fields})


def _under_approval(tx: Transaction, decision: Decision, lang: str) -> list[str]:
    goal, words = decision.goal, WORDS[lang]
    shown = [(words["acceptance"], goal.spec.acceptance), (words["last_no"], goal.last_error)]
    matter = approvals.matter_of(tx, decision.task, goal)
    shown.append((words["failures"], matter.failures))
    shown += [(words["files"].format(**d), file_changes.line(d, lang, 20)) for d in matter.diffs]
    unread = matter.chars
    for each in matter.latest:
        result = each["result"]
        if not isinstance(result, str):
            result = json.dumps(result, ensure_ascii=False, indent=2)
        unread -= len(approvals.text_of(each)) - max(len(result) - _RESULT_CHARS, 0)
        shown.append((words["result"].format(title=each["title"]), excerpt(result, _RESULT_CHARS)))
    parts = [f"#### {markdown.escape(label)}\n\n{_quoted(text)}" for label, text in shown if text]
    command = f"`ltt next {decision.task.id}`"
    return parts + [words["unread"].format(count=unread, command=command)] * (unread > 0)


def _quoted(text: str) -> str:
    """Escaped as one line, since a mark on one line of a paragraph pairs with one on another."""
    lines = _COLOURS.sub("", text).replace(_BREAK, "").strip().expandtabs(4).splitlines()
    # Spaces that indent would be collapsed.
    indented = (re.sub("^ +", lambda found: "\xa0" * len(found[0]), line) for line in lines)
    return "> " + markdown.escape(f" {_BREAK}".join(indented)).replace(_BREAK, "<br>")


def _for_approval(tx: Transaction, decision: Decision, words: dict[str, str]) -> dict[str, Any]:
    fields = {
        "decision": _choice(words["decision"], {"yes": words["yes"], "no": words["no"]})
        | {"description": words["sends"]},
        "reason": {"type": "string", "title": words["reason"], "description": words["reason_help"]},
    }
    if offered := _goals_to_redo(tx, decision):
        fields["redo"] = _choice(words["redo"], offered) | {"description": words["redo_help"]}
        if decision.goal.spec.redo in offered:
            fields["redo"]["default"] = decision.goal.spec.redo
        else:
            fields["redo"]["description"] += " " + words["no_redo"]
    return {
        "properties": _in_order(fields),
        "required": ["decision"],
        # The server then refuses a bare no while the form is still on the screen.
        "if": {"properties": {"decision": {"const": "no"}}},
        "then": {"required": ["reason"]},
    }


def _goals_to_redo(tx: Transaction, decision: Decision) -> dict[str, str]:
    task, approval = decision.task, decision.goal
    earlier: list[Goal] = graph.preceding(task, graph.all_goals(tx, task), approval)
    done = [goal for goal in earlier if goal.status == "done"]
    last = set(done[-_GOALS_OFFERED:])
    return {goal.id: goal.title for goal in done if goal in last or goal.id == approval.spec.redo}


def _for_question(question: Question, words: dict[str, str]) -> dict[str, Any]:
    if not question.options:
        answer = {"type": "string", "title": words["answer"]}
        return {"properties": {"answer": answer}, "required": ["answer"]}
    fields = {
        "option": _choice(words["option"], {each: each for each in question.options}),
        "answer": {"type": "string", "title": words["own_answer"]},
    }
    return {"properties": _in_order(fields)}


def _choice(title: str, labels: dict[str, str]) -> dict[str, Any]:
    names = list(labels.values())
    return {"type": "string", "title": title, "enum": list(labels), "x-enum-varnames": names}


def _in_order(fields: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return {name: field | {"position": n} for n, (name, field) in enumerate(fields.items())}

"""Format the recovered context. Text is masked before it is cut, or half a secret could stay."""

import re

from long_term_task.ledger import limits
from long_term_task.ledger.secrets import mask_secrets
from long_term_task.text import shorten
from long_term_task.transcripts.turns import Work, split_at_next

SUMMARY_CHARS = 4_000

_CONTROLS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e]")


def of_work(work: Work, has_gap: bool) -> str:
    turn = work.turn
    if not (turn.request or turn.replies or turn.summary or turn.todos):
        return ""
    chinese = _is_chinese(turn.request or turn.summary or " ".join(turn.replies[-3:]))

    def say(english: str, in_chinese: str) -> str:
        return in_chinese if chinese else english

    replies = [_clean(reply) for reply in turn.replies[-6:]]
    report, announced = split_at_next(replies.pop()) if replies else ("", "")
    reports = [text for text in (*(split_at_next(text)[0] for text in replies), report) if text]
    done = _list(turn.steps("completed")[::-1], 350)[::-1] + _list(reports[::-1], 750)[::-1]
    coming = _list([announced], 400) + _list(turn.open_steps, 400)
    unread = say("Not in the part of the log that was read.", "读到的日志中没有。")
    unreported = say("Nothing was reported.", "没有记录。")
    unstated = say(
        "None was stated. Check the present state, then carry on with the request.",
        "没有记录。先检查当前状态，再继续处理请求。",
    )
    heading = say("Unfinished request: ", "未完成的请求：")
    if turn.looks_finished:
        heading = say("Last request: ", "最后的请求：")
        unstated = say(
            "None. The work looks finished; check that before doing any of it again.",
            "没有。这项工作看起来已经完成，重做之前请先确认。",
        )
    referred_to = shorten(_clean(turn.referred_to), 400)
    earlier = shorten(_clean(turn.summary), 630 - len(referred_to))
    later = _list([each.request for each in work.later], 280)
    sections = {
        heading: shorten(_clean(turn.request), 950) or unread,
        say("It refers to: ", "所指的内容："): referred_to,
        say("Earlier summary: ", "此前的摘要："): earlier,
        say("Done so far: ", "已完成："): "".join(done) or unreported,
        say("Next step: ", "下一步："): "".join(coming) or unstated,
        say("Asked since: ", "之后的请求："): "".join(later),
    }
    lines = [(label + text).replace(": \n", ":\n", 1) for label, text in sections.items() if text]
    if has_gap:
        gap = "The middle of this long log was not read, so the request may be an earlier one."
        lines.append(say(gap, "日志很长，中间部分没有读取，上面的请求可能是较早的。"))
    return "\n".join(lines)


def of_last_lines(lines: list[str]) -> str:
    text = "\n".join(lines)
    # The key's first line may lie before the lines that were kept.
    if (end := re.search(r"-----END [A-Z ]*PRIVATE KEY-----", text)) and (
        "-----BEGIN" not in text[: end.start()]
    ):
        text = text[end.end() :]
    text = "\n".join(shorten(line, 1_000) for line in _clean(text).split("\n"))
    if len(text) > SUMMARY_CHARS - 50:
        text = text[50 - SUMMARY_CHARS :].partition("\n")[2]
    label = "日志的最后几行：" if _is_chinese(text) else "Last lines of the log:"
    return text and f"{label}\n{text}"


def _list(texts: list[str], room: int) -> list[str]:
    """Bullets for as many of the first texts as fit."""
    bullets = []
    for text in dict.fromkeys(filter(None, texts)):
        if room < 40:
            break
        bullets.append("\n- " + shorten(" ".join(_clean(text).split()), room - 3))
        room -= len(bullets[-1])
    return bullets


def _clean(text: str) -> str:
    return mask_secrets(limits.storable(_CONTROLS.sub("", text))).strip()


def _is_chinese(text: str) -> bool:
    """A Chinese request is often full of English names; kana mean that it is Japanese."""
    han = len(re.findall(r"[\u4e00-\u9fff]", text))
    return han > len(re.findall(r"[A-Za-z]+", text)) / 2 and not re.search(r"[\u3040-\u30ff]", text)

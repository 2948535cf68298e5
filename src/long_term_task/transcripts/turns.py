"""Groups events by request, and decides which request is the unfinished one."""

import re
from dataclasses import dataclass, field

from long_term_task.transcripts.formats import Event

_LOOK_BACK = 4
# Fewer calls than this may be the agent looking for the log, and running `recover`.
_CALLS_OF_REAL_WORK = 4
_SHORT_REQUEST_CHARS = 200
_CONTINUATION = re.compile(
    r"(?:(?:please|ok(?:ay)?|yes|yep|yeah|y|sure|thanks|thank you|great|good|now|and|continue"
    r"|go on|go ahead|carry on|keep going|proceed|resume|do it|try again|retry|next|sounds good"
    r"|(?:from )?where you left off)\b|请|继续|接着|好的?|是的|可以|嗯|行|吧|做|谢谢|\W)+",
    re.IGNORECASE,
)
_NEXT = re.compile(
    r"(?:^|, |; |and )(?:next\b(?![./-]\w)|then I|now I(?:['’]ll|['’]m| will| need| am)"
    r"|remaining|todo:)"
    r"|\bI(?:['’]ll| will| still need| am going to|['’]m going to)\b|\blet me (?!know)"
    r"|\bnext step|\bstill (?:need|to do|have to)|\bnot yet\b|\bworking on\b|\bleft to do"
    r"|接下来|下一步|还需要|还没|尚未|还剩|正在|我将|我会|我先|然后我|现在开始",
    re.IGNORECASE,
)
_FINISHED = re.compile(
    r"\b(?:done|finished|completed?|fixed|pass(?:es|ed)?|ready|sent|here(?: is|['’]s)|\w{3,}ed)\b"
    r"|完成|已|好了|通过",
    re.IGNORECASE,
)
_ALL_DONE = re.compile(r"\b(?:done|finished|completed?|fixed)\b|完成|好了", re.IGNORECASE)
_PARTLY_DONE = re.compile(
    r"\b(?:half(?:way)?|so far|part(?:ly|ially)|\d+ of \d+|fail(?:s|ed|ing)|cannot|unable|blocked"
    r"|not (?:done|finished|completed?|fixed))\b|\b(?:could|can|is|did|have)n?['’]t\b"
    r"|一半|部分|失败|无法|[未没]有?完成",
    re.IGNORECASE,
)
_WITHDRAWAL = re.compile(
    r"(?:(?:no|ok(?:ay)?|actually|wait|oh|hmm|sorry|please|just|let['’]s)\W+)*"
    r"(?:never ?mind|(?:forget|scrap|scratch|drop|cancel|skip|ignore)(?: about)? (?:that|it|this)"
    r"(?=\s*(?:[^\w\s]|$|and\b|then\b))|don['’]t (?:bother|do (?:that|it|this))|stop(?=[.,!]|$))"
    r"|(?:[这那]个?|还是|先|就|哦|嗯|\W){0,6}(?:算了|不用了|不要了|别做了|不做了|不用做了|取消吧)",
    re.IGNORECASE,
)
_REDIRECTION = re.compile(r"\A(?:no\b[,.!]|不对|不是)|\binstead\b(?! of)", re.IGNORECASE)
_ASIDE = re.compile(
    r"[?？]\Z|\bfirst(?:[,.:!]|\Z)|\b(?:before (?:that|you)|quick(?:ly)?|by the way|btw|meanwhile"
    r"|urgent(?:ly)?|hold on|also)\b|先|顺便|等一下|另外",
    re.IGNORECASE,
)
_REFERENCE = re.compile(
    r"\b(?:th[eo]se|them|that|this|it|above|same|instead|both|(?:first|second|third|last) one)\b"
    r"|[这那][些个]|它|上面|上述|刚才|第.个",
    re.IGNORECASE,
)
_OFFER = re.compile(r"\belse\b|\bhelp\b|\bnext\b|其他|别的|帮", re.IGNORECASE)
_QUESTION_MARKS = ("?", "？")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")


@dataclass
class Turn:
    request: str = ""
    replies: list[str] = field(default_factory=list)
    todos: dict[str, tuple[str, str]] = field(default_factory=dict)
    summary: str = ""
    cut_off: bool = False  # it ended in a tool call or an interruption, not in an answer
    was_stopped: bool = False  # by the user
    is_over: bool = False  # the user withdrew it, or asked for something in its place
    calls: int = 0
    referred_to: str = ""

    def steps(self, *statuses: str) -> list[str]:
        return [text for text, status in self.todos.values() if status in statuses]

    @property
    def open_steps(self) -> list[str]:
        return self.steps("in_progress") + self.steps("pending")

    @property
    def has_work_left(self) -> bool:
        return bool(self.open_steps or (self.replies and split_at_next(self.replies[-1])[1]))

    @property
    def is_under_way(self) -> bool:
        """Needs reported progress: an agent also announces a next step when it is interrupted."""
        reported = any(split_at_next(reply)[0] for reply in self.replies)
        return bool(self.open_steps) or (self.has_work_left and reported)

    @property
    def is_open(self) -> bool:
        return not self.is_over and (self.cut_off or self.has_work_left)

    @property
    def is_real_work(self) -> bool:
        return self.calls >= _CALLS_OF_REAL_WORK

    @property
    def looks_finished(self) -> bool:
        if self.is_open or not self.replies:
            return False
        answer = self.replies[-1]
        is_reported = bool(self.calls or _ALL_DONE.search(answer))
        return is_reported and not (_ends_in_question(self) or _PARTLY_DONE.search(answer))


@dataclass
class Work:
    turn: Turn
    later: list[Turn]


def is_continuation(text: str) -> bool:
    """Words such as "continue" or "yes please" carry on a request and make no new one."""
    return len(text) < 60 and bool(_CONTINUATION.fullmatch(text))


def split_at_next(reply: str) -> tuple[str, str]:
    """Split a reply into what was done and what the agent says it will do next."""
    start = 0
    for end in [*(match.end() for match in _SENTENCE_END.finditer(reply)), len(reply)]:
        if _NEXT.search(reply[start:end].lstrip("#*- ")):
            return reply[:start].strip(), reply[start:].strip()
        start = end
    return reply, ""


def unfinished(events: list[Event]) -> Work:
    turns = _turns(events)
    chosen = _chosen(turns)
    turn = turns[chosen]
    summaries = [event.text for event in events if event.kind == "summary"]
    if summaries and not turn.summary and not turn.replies:
        turn.summary = summaries[-1]
    return Work(turn, turns[chosen + 1 :])


def _chosen(turns: list[Turn]) -> int:
    last = len(turns) - 1
    if turns[last].is_under_way or (turns[last].cut_off and turns[last].is_real_work):
        return last
    # The newest message is often the interruption, so prefer earlier unfinished work.
    for index in reversed(range(max(0, last - _LOOK_BACK), last)):
        later = turns[index + 1 :]
        finished_calls = sum(turn.calls for turn in later if turn.looks_finished)
        has_moved_on = finished_calls >= _CALLS_OF_REAL_WORK or any(t.is_real_work for t in later)
        if turns[index].is_open and (turns[index].is_under_way or not has_moved_on):
            return index
    if last and not turns[last].replies and not turns[last - 1].is_over:
        before = turns[last - 1]
        answered = before.replies and (
            before.request.endswith(_QUESTION_MARKS) or _FINISHED.search(before.replies[-1])
        )
        if not (answered or before.looks_finished or turns[last].referred_to):
            return last - 1
    return last


def _turns(events: list[Event]) -> list[Turn]:
    turns = [Turn()]
    polled, shell = False, ""
    for event in events:
        turn = turns[-1]
        polled = event.kind == "heartbeat" or (polled and event.kind != "request")
        if polled and event.kind in ("heartbeat", "tool"):
            continue
        if event.kind == "request" and is_continuation(event.text):
            # After an aside that was dealt with, "continue" means the work before it.
            turn.was_stopped = False
            if not turn.is_open and turn.replies:
                turns.append(turns.pop(_chosen(turns)))
        elif event.kind == "request" and _answers(event.text, turn):
            turn.request += f"\n{_sentences(turn.replies[-1])[-1]} {event.text}"
        elif event.kind == "request":
            turn.is_over = _ends(event.text, turn)
            turns.append(Turn(event.text, referred_to=shell or _referred_to(event.text, turn)))
            if not turn.request and not turn.summary:
                turns[-1].todos = turn.todos
                del turns[-2]
        elif event.kind == "reply":
            turn.replies.append(event.text)
            turn.cut_off = turn.was_stopped = False
        elif event.kind in ("tool", "aborted", "failed"):
            turn.cut_off, turn.was_stopped = True, event.kind == "aborted"
            turn.calls += event.kind == "tool"
        elif event.kind == "shell":
            shell = f"{shell}\n{event.text}".strip()
        elif event.kind == "summary":
            turn.summary = event.text
        else:
            _track_todos(turns, event)
        if event.kind in ("request", "reply"):
            shell = ""
    return turns


def _ends(request: str, before: Turn) -> bool:
    """A new request alone only interrupts work that has made progress."""
    if _WITHDRAWAL.match(request) or _REDIRECTION.search(request[:_SHORT_REQUEST_CHARS]):
        return True
    return before.was_stopped and not before.is_under_way and not _ASIDE.search(request)


def _referred_to(request: str, before: Turn) -> str:
    """What a short request such as "fix those" or "no, use tabs" needs in order to make sense."""
    if len(request) > _SHORT_REQUEST_CHARS or _WITHDRAWAL.match(request):
        return ""
    if before.is_over:
        return before.request
    is_about_reply = before.replies and _REFERENCE.search(request) and not _ASIDE.search(request)
    return before.replies[-1] if is_about_reply else ""


def _answers(text: str, turn: Turn) -> bool:
    """A short reply to the agent's question belongs to the request that raised it."""
    is_reply = len(text) <= 80 and not text.endswith(_QUESTION_MARKS)
    return _ends_in_question(turn) and is_reply and not _WITHDRAWAL.match(text)


def _ends_in_question(turn: Turn) -> bool:
    last = _sentences(turn.replies[-1])[-1] if turn.replies else ""
    return last.endswith(_QUESTION_MARKS) and not _OFFER.search(last)


def _sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text) if sentence]


def _track_todos(turns: list[Turn], event: Event) -> None:
    todos = turns[-1].todos
    if event.kind == "plan":
        # A list stays with the request that it was made for.
        texts = {text for text, _ in event.steps}
        recent = turns[-_LOOK_BACK - 1 :]
        owner = next((turn for turn in recent if texts.intersection(turn.open_steps)), turns[-1])
        owner.todos = {f"step {index}": step for index, step in enumerate(event.steps)}
    elif event.kind == "todo":
        todos[event.key] = (event.text, "pending")
    elif event.kind == "todo_id" and event.key in todos:
        todos[event.text] = todos.pop(event.key)
    elif event.kind == "status" and event.text:
        for turn in reversed(turns):
            if event.key in turn.todos:
                turn.todos[event.key] = (turn.todos[event.key][0], event.text)
                break

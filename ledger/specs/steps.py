"""Which parts of a plan are its work, by the conventions of the tools that write plans.

The work is given a box, where it had none, so that afterwards the boxes say it all.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.specs.outline import Block, Entry

_NUMBER = r"\W*\d+(?:\.\d+)*[.)、:：]?\s*"
_NUMBERED = re.compile(r"\W*\d{1,2}(?:[.)、]|(?:\.\d+)+\s)")
_STEP = re.compile(
    rf"(?i)(?:{_NUMBER})?\W*(?:(step|task|phase|stage|milestone|步骤|任务|阶段)[\s#-]*[\d一二三四五六七八九]"
    r"|第\s*[\d一二三四五六七八九十]+\s*(步|阶段))"
)
_LIST_OF_STEPS = re.compile(
    rf"(?i)(?:{_NUMBER})?\W*(?:(?:implementation|next|action)\s)?"
    r"(?:steps|tasks|plan|implementation|to-?do|(?:实[施现]|执行)?(?:步骤|任务|计划))\W*"
)
_CRITERIA = re.compile(
    rf"(?i)(?:{_NUMBER})?\W*(?:\w+\s)?(?:(?:success|acceptance|exit|completion)\s(?:criteria|metrics)"
    r"|definition\sof\sdone|done\swhen|acceptance|(?:验收|成功|完成)(?:标准|条件))"
    r"(?:\schecklist|\s(?:by|per|for\seach)\s\w+)?\W*(?:[(（].*)?"
)
_VERIFYING = re.compile(
    r"(?i)verif|validat|checklist|deliverable|\btest(?:ing|s|\splan)\b|验证|验收|检查|测试"
    r"|\bbefore\s(?:you\s)?(?:merg|commit|releas|ship)|^\W*(?:review|qa|sign-?off)\W*$"
)
_NOT_NOW = re.compile(
    rf"(?i)(?:{_NUMBER})?\W*(?:future\b(?![\s-]proof)|out\sof\sscope|non-goals|post-mvp"
    r"|未来|后续(?:计划|优化)"
    r"|(?:not\sdoing|won['’]?t\s(?:do|fix)|cancell?ed|roll-?back(?:\s(?:plan|steps|procedure))?"
    r"|不做|回滚(?:方案|计划|步骤)?)\W*(?:[(（].*)?$)"
)
# Sections that explain a plan, whose lists are no work.
_EXPLAINS = re.compile(
    rf"(?i)(?:{_NUMBER})?\W*(?:(?:(?:\w+\s)?notes|legend|format|references|background|context|overview"
    r"|implementation\sstrategy|dependencies\s&\sexecution\sorder|说明|备注|背景|参考)\W*$|format:)"
)
_OPEN_WORK = re.compile(
    rf"(?i)(?:{_NUMBER})?\W*(?:(?:known|open|remaining|outstanding)\s(?:issues|bugs|work|tasks|items)"
    r"|issues|bugs|backlog|remaining|in\sprogress|up\snext|(?:high|medium|low)\spriority"
    r"|已知问题|遗留问题|待办(?:事项)?|待修复|下一步)\W*(?:[(（].*)?"
)
_NOTHING_TO_DO = re.compile(r"(?i)\W*(?:none(?:\syet)?|n/a|暂?无)\W*")
_ODD_BOX = re.compile(r"\[[^\W\d]{1,2}\]\s")
_STRUCK = re.compile(r"~~[^~]+~~(?:\s*[-–—(（].*)?")
_FINISHED = r"(?:✅|(?:done|completed?|已完成)\W*$)"
# Not in the midst of what is to be done, as in "Show ✅ in the list" or "Step 9: Complete".
_FINISHED_TITLE = re.compile(
    rf"(?i)^\W*✅|[:：]\s*✅|✅\W*(?:(?:done|complete|已?完成).*)?$|(?:\s[-–]|[—(\[（])\s*{_FINISHED}"
)
_FINISHED_STATUS = re.compile(rf"(?im)^\W*(?:status|状态)[\s*:：\[]*{_FINISHED}")


def take_title(top: Entry) -> str:
    """Lift the plan out from under its title. The first heading may be a section instead."""
    if not top.children or not (first := top.children[0]).level or first.box:
        return ""
    has_peers = any(each.level <= first.level for each in top.children[1:])
    has_items = any(not each.level for each in first.children)
    is_section = _NUMBERED.match(first.title) or _STEP.match(first.title)
    if (is_section and (has_peers or first.level > 1)) or (
        has_peers and (first.level > 1 or has_items)
    ):
        return ""
    top.blocks += first.blocks
    top.children[:1] = first.children
    return first.title


def mark(top: Entry) -> None:
    if _has_work(top):
        _mark_steps_among_boxes(top)
    elif not _mark_steps(top, is_list=True):
        _require_plain_checklist(top)
    _arrange(top, is_top=True)
    for section in top.walk():
        is_for_later = section.level and section.has_boxes and _NOT_NOW.match(section.title)
        if is_for_later or (section.box == "open" and _STRUCK.fullmatch(section.title)):
            section.is_optional = True


def left_as_text(top: Entry) -> list[int]:
    """After `mark`: the lines that may be meant as work, and are no goals."""
    lines = set(_unclaimed_lists(top))
    for entry in (each for each in top.walk() if each is top or (each.level and not each.box)):
        names_steps = entry is top or _LIST_OF_STEPS.fullmatch(entry.title)
        # Bullets before the first box, such as "Files:", introduce the list.
        first = min((each.line for each in entry.children if not each.level), default=math.inf)
        lines |= {
            block.line
            for block in entry.blocks
            if (block.kind == "list_item" and block.line > first)
            or (block.kind == "ordered_list" and names_steps)
        }
    return sorted(lines)


def _unclaimed_lists(section: Entry) -> Iterator[int]:
    """Numbered lists, open issues and bullets such as `[d]` that are in the text of no step."""
    if not section.box:
        names_work = _OPEN_WORK.fullmatch(section.title) or _LIST_OF_STEPS.fullmatch(section.title)
        for block in section.blocks:
            if block.kind == "ordered_list":
                yield block.line
            elif names_work and not section.has_boxes:
                yield from [each.line for each in block.items if not _is_settled(each)][:1]
            else:
                yield from (each.line for each in block.items if _ODD_BOX.match(each.title))
    for child in section.children:
        is_prose = _EXPLAINS.match(child.title) or _NOT_NOW.match(child.title)
        if child.has_boxes or not (section.box or is_prose or _is_criterion(child)):
            yield from _unclaimed_lists(child)


def _is_settled(bullet: Entry) -> bool:
    title = bullet.title
    return bool(
        _STRUCK.fullmatch(title) or _FINISHED_TITLE.search(title) or _NOTHING_TO_DO.fullmatch(title)
    )


def as_text(entry: Entry) -> list[str]:
    """What an entry that is no goal says, with all that is below it."""
    box = {None: "", "open": "[ ] ", "done": "[x] "}[entry.box]
    opening = f"{entry.title}:" if entry.level else f"- {box}{entry.title}"
    below = [text for child in entry.children for text in as_text(child)]
    return [opening, *(block.text for block in entry.blocks), *below]


def _is_criterion(entry: Entry) -> bool:
    return bool(_CRITERIA.fullmatch(entry.label or ("" if entry.box else entry.title)))


def _only_verifies(entry: Entry) -> bool:
    name = entry.label or ("" if entry.box or _STEP.match(entry.title) else entry.title)
    return _is_criterion(entry) or bool(_VERIFYING.search(name))


def _has_work(parent: Entry) -> bool:
    return any(each.box or _has_work(each) for each in parent.children if not _only_verifies(each))


def _step_word(entry: Entry) -> str | None:
    found = _STEP.match(entry.title) if entry.level else None
    return (found[1] or found[2]).lower() if found else None


def _mark_steps_among_boxes(parent: Entry) -> None:
    """ "Task 3" is work if "Task 2" is, even without a box of its own."""
    words = {_step_word(each) for each in parent.children if each.has_boxes} - {None}
    for child in parent.children:
        if not child.has_boxes:
            if _step_word(child) in words:
                _give_box(child)
        elif child.box or _has_work(child):
            _mark_steps_among_boxes(child)
        elif child.level and not _only_verifies(child):
            _mark_tested_work(child)


def _mark_tested_work(section: Entry) -> None:
    """Its boxes only test something, which its numbered steps or its plain bullets describe."""
    tests = [each for each in section.children if each.has_boxes]
    if _mark_steps(section, is_list=True) or all(map(_is_criterion, tests)):
        return
    rest = [section, *(each for each in section.children if each not in tests)]
    if any(block.items for each in rest for block in each.blocks):
        work = Entry(section.title, section.line, blocks=section.blocks, children=rest[1:])
        _give_box(work)
        section.blocks, section.children = [], [work, *tests]


def _mark_steps(parent: Entry, *, is_list: bool) -> bool:
    """For a plan whose work has no boxes: headings such as "Step 1", or else a numbered list."""
    found = False
    for child in parent.children:
        if not child.level or _only_verifies(child):
            continue
        if _step_word(child):
            if child.has_boxes:
                _mark_tested_work(child)
            elif not _mark_steps(child, is_list=False):
                _give_box(child)
            found = True
        elif is_list and parent.level and _NUMBERED.match(child.title):
            _give_box(child)
            found = True
        else:
            found |= _mark_steps(child, is_list=bool(_LIST_OF_STEPS.fullmatch(child.title)))
    if found or not is_list:
        return found
    steps: list[Entry] = []
    kept: list[Block] = []
    for block in parent.blocks:
        if block.kind == "ordered_list" and block.items:
            steps += block.items
        else:
            (steps[-1].blocks if steps else kept).append(block)
    for step in steps:
        _give_box(step)
    parent.blocks, parent.children = kept, steps + parent.children
    return bool(steps)


def _give_box(step: Entry) -> None:
    has_status = any(_FINISHED_STATUS.search(block.text) for block in step.blocks)
    step.box = "done" if has_status or _FINISHED_TITLE.search(step.title) else "open"


def _require_plain_checklist(top: Entry) -> None:
    """Its boxes only verify. That is a plan, unless the work itself is described elsewhere."""
    if not top.has_boxes:
        raise InvalidInputError("It has no checklist. Write each goal as a line `- [ ] Title`.")
    others = [each for each in top.walk() if each is top or not each.has_boxes]
    has_numbers = any(
        _NUMBERED.match(each.title) or any(block.kind == "ordered_list" for block in each.blocks)
        for each in others
    )
    if has_numbers or all(_is_criterion(each) for each in top.children if each.has_boxes):
        line = next(each.line for each in top.walk() if each.box)
        raise InvalidInputError(
            f"line {line}: Its boxes say how to test the work, but none says what to do. Write "
            "each step as a line `- [ ] Title`, under a heading such as `## Steps`."
        )


def _arrange(parent: Entry, *, is_top: bool = False) -> None:
    """Criteria come after the work. A step that has nothing else is one goal, and they its text."""
    boxed = [each for each in parent.children if each.has_boxes]
    if boxed and not is_top and all(map(_is_criterion, boxed)) and not _is_criterion(parent):
        is_met = all(each.box != "open" for child in boxed for each in child.walk())
        parent.box = parent.box or ("done" if is_met else "open")
        labels = dict.fromkeys(each.label for each in boxed if each.label)
        lines = [*labels, *(text for child in parent.children for text in as_text(child))]
        parent.blocks.append(Block("\n".join(lines), boxed[0].line, "criteria"))
        parent.children = []
    parent.children.sort(key=_is_criterion)
    for child in parent.children:
        _arrange(child)

"""Judges whether a finding is new, corrects a standing conclusion or restates one.

The rules compile large patterns, so they are imported only when there is something to judge.
"""

import warnings
from collections.abc import Callable, Sequence

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.knowledge.drafts import digest_of
from long_term_task.ledger.knowledge.judging import agent
from long_term_task.ledger.knowledge.judging.judgement import Judgement
from long_term_task.ledger.knowledge.judging.openings import opens_as_correction

__all__ = ["JUDGES", "Judgement", "compare", "opens_as_correction", "same_request"]

JUDGES = ("rules", "nli", "agent")


def compare(
    standing: Sequence[str],
    findings: Sequence[str],
    judge: str = "rules",
    *,
    model: str | None = None,
    warn: Callable[[str], None] | None = None,
    ask: agent.Ask | None = None,
) -> list[Judgement]:
    """Judge each finding against the standing conclusions, but not against the other findings.

    If the nli judge's `model` or the agent judge's `ask` fails, `warn` is told why and the rules
    judge instead.
    """
    if judge not in JUDGES:
        raise InvalidInputError(f"There is no judge named {judge!r}. Use rules, nli or agent.")
    for name, texts in (("standing", standing), ("findings", findings)):
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
            raise InvalidInputError(f"{name} must be a list of strings, one for each statement.")
    if judge == "agent" and standing and ask:
        return _by_agent(standing, findings, ask, warn or warnings.warn)
    from long_term_task.ledger.knowledge.judging import comparing

    if judge == "nli" and standing and findings:
        return comparing.by_model(standing, findings, model, warn or warnings.warn)
    return comparing.by_judge(standing, findings)


def _by_agent(
    standing: Sequence[str], findings: Sequence[str], ask: agent.Ask, warn: Callable[[str], None]
) -> list[Judgement]:
    """One call. Exact repeats need none, and the rules take whatever it leaves undecided."""
    places = {digest_of(text): index for index, text in enumerate(standing)}
    repeats = ((text, places.get(digest_of(text))) for text in findings)
    decided = {text: Judgement("unchanged", of, True) for text, of in repeats if of is not None}
    others = [text for text in dict.fromkeys(findings) if text not in decided]
    cause = "It gave no valid verdict on them."
    if len(others) > agent.MOST_FINDINGS:
        cause = f"It takes {agent.MOST_FINDINGS} findings at once."
    if batch := others[: agent.MOST_FINDINGS]:
        try:
            asked = agent.question(standing, batch)
            views = agent.read(asked, ask(asked.prompt))
            decided |= {text: view for text, view in zip(batch, views, strict=True) if view}
        except agent.JudgeError as error:
            cause = str(error)
    if left := [text for text in others if text not in decided]:
        warn(f"The rules judged {len(left)} of the findings in place of the agent. {cause}")
        decided |= dict(zip(left, compare(standing, left), strict=True))
    return [decided[text] for text in findings]


def same_request(a: str, b: str) -> bool:
    """Whether two texts differ only in case, spacing, inflection and courtesies."""
    from long_term_task.ledger.knowledge.judging import requests

    return a == b or requests.same_request(a, b)

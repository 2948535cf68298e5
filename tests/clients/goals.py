"""Goals for the real clients, and answers for their model."""

from tests.clients.model import Answer, Shell

MAY_WRITE = {"claude": "claude --allowedTools Bash", "codex": "codex --sandbox workspace-write"}
WRITE = Shell("echo 第三页 > notes.md")
# The result is in no command, so a model that is shown it was shown the tool's output.
CALCULATE, CALCULATED = Shell("expr 271828 + 314159"), "585987"


def goal(agent, **keys):
    return {"id": "notes", "title": "Write notes.md", "agent": agent, "retry_delay": "0s"} | keys


def answer(**fields):
    """With every key, as Codex's strict schema demands."""
    unset = dict.fromkeys(["error", "retry_after", "skip_rest", "result", "result_json", "ask"])
    unset["continue"] = None
    return Answer(unset | {"findings": [], "retract": [], "settle": [], "goals": []} | fields)


DONE = answer(success=True, result="Wrote it.")


def state_of(cli, task):
    """The first goal, as `ltt status` shows it."""
    return cli.status(task.id)["goals"][0]

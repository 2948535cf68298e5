"""What `install --allow` permits: the calls that can run no new command.

Some, such as `done`, run a check or later goals that the user has stored. A command or tool that
ltt gains is not permitted until it is listed here.
"""

from __future__ import annotations

import shlex

from long_term_task.operations import launcher

# Not `goal`, whose text can be an agent's prompt, nor `queue recover`, which reads any file.
COMMANDS = (
    "list", "status", "check", "report", "events", "logs", "context", "next", "done", "fail",
    "ask", "inbox", "finding", "brief", "queue start", "queue done", "queue add", "queue pop",
    "queue list", "queue status", "queue cancel", "queue defer", "queue priority", "queue restore",
    "result", "search",
)  # fmt: skip
# The others store or release commands once the server has --allow-commands.
TOOLS = (
    "task_status", "context", "goal_next", "goal_report", "finding_add", "conclusions", "brief",
    "finding_settle", "inbox", "queue_work", "queue_manage", "result", "search",
)  # fmt: skip


def claude_code_rules() -> list[str]:
    programs = ("ltt", shlex.join(launcher.argv()))
    shell = [f"Bash({program} {command} *)" for program in programs for command in COMMANDS]
    return [*(f"mcp__ltt__{tool}" for tool in TOOLS), *shell]

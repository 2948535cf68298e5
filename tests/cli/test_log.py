"""The log of state changes, as the `ltt` script writes it."""

import re


def test_ltt_log_writes_each_action_to_stderr_and_nothing_is_logged_without_it(ltt):
    task = ltt.apply(["One", "Two", "Three"])
    assert ltt("done", task).err == ""
    logged = ltt("done", task, "--json", "--result", "my own words", env={"LTT_LOG": "debug"})
    assert len(re.findall(rf" INFO goal_completed task={task}\b", logged.err)) == 1
    assert "my own words" not in logged.err
    assert logged.json["current_step"] == 2

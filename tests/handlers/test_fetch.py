"""`fetch` goals in real runs, against a server on loopback."""

import pytest

from long_term_task.flows import goal
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.specs import spec, taskfile
from tests.site import rss


def test_a_headers_value_stays_secret(site, make, run, cli):
    site.give({"echo": "hunter2-hunter2"})
    task = make([{"id": "a", "fetch": site.url, "headers": {"X-Key": "${TOKEN}"}}])
    assert run(task, {"TOKEN": "hunter2-hunter2"}) == "completed"
    assert site.requests[0]["X-Key"] == "hunter2-hunter2"
    assert "hunter2" not in cli("export").out + cli("logs", "job").out


def test_it_counts_as_a_command(make, cli, tmp_path):
    inside = {"id": "a", "for_each": [1], "goals": [{"id": "b", "fetch": "http://127.0.0.1:1/"}]}
    with pytest.raises(InvalidInputError, match="can't carry commands"):
        spec.require_no_commands(taskfile.parse_goals([inside]), "")
    make([{"id": "first"}, inside])
    elsewhere = ("--work-dir", tmp_path / "other")
    (tmp_path / "export").write_text(cli("export").out)
    cli(*elsewhere, "import", tmp_path / "export")
    assert cli.json(*elsewhere, "status", "job")["status"] == "paused"
    with pytest.raises(InvalidInputError, match="http"):
        make([{"id": "a", "fetch": "file:///etc/hostname"}])


WORK = """
import os, signal
def item(given):
    title = given["item"]["title"]
    if title == "fatal" and not os.path.exists("killed"):
        open("killed", "w").close()
        os.kill(os.getppid(), signal.SIGKILL)
        signal.pause()
    assert title != "flaky" or os.path.exists("mended")
    print(title, file=open("worked", "a"))
"""


@pytest.mark.slow
@pytest.mark.extended
def test_five_cycles_lose_no_item_and_repeat_none(site, cold, on_prefect, project):
    (project / "work.py").write_text(WORK)
    agent = ["sh", "-c", "echo x >> agents; echo Done."]
    each = {"id": "each", "for_each": "feed", "call": "work:item", "on_failure": "continue"}
    goals = [
        {"id": "feed", "fetch": site.url, "only_new": True, "retries": 0},
        each | {"retries": 1},
    ]
    task = cold.apply([*goals, {"id": "sum", "agent": agent}])

    def cycle(*titles, status=200, code=0):
        site.give(rss(*titles), "application/rss+xml", status)
        cold("exec", task, "--again", code=code)

    cycle("a", "flaky")
    (project / "mended").touch()
    cycle("b", "a")
    cycle(status=500, code=1)
    cycle("c", "fatal", "d", code=None)
    assert cold.status(task)["status"] == "orphaned"
    cycle("e")
    cycle("e", "d")
    cycle("d", "e", "a")
    assert (project / "worked").read_text().split() == ["a", "flaky", "b", "c", "fatal", "d", "e"]
    assert (cold.status(task)["cycle"], (project / "agents").read_text()) == (5, "x\n" * 4)


def test_a_batchs_pages_share_a_task_run_and_a_failed_one_is_still_retried(
    site, make, run, monkeypatch
):
    pages = {"for_each": [f"{site.url}{n}" for n in range(4)], "fetch": "${item}"}
    task = make([{"id": "page", "only_new": True, "retry_delay": "0s"} | pages])
    site.give("Same", "text/plain")
    assert run(task) == "completed"
    site.give("Other", "text/plain", at="1")
    site.give("", status=500, at="2")
    titles, made = [], goal.as_prefect_task
    monkeypatch.setattr(
        goal, "as_prefect_task", lambda *a, **k: titles.append(a[2]) or made(*a, **k)
    )
    assert run(task, after_cycle=1) == "completed"
    assert site.paths[4:] == ["/0", "/1", "/2", "/2", "/2", "/3"]
    assert [each[-1] for each in titles] == ["0", "2", "3"]
    assert task.describe()["goals"][0]["result"] == ["Same", "Other", None, "Same"]

"""A tracker's findings, checked against a site on loopback. Its agent is a script."""

import json

import pytest

from long_term_task.handlers.sources import readers
from long_term_task.ledger.errors import InvalidInputError
from tests.handlers.sources.monitor import Monitor
from tests.site import rss

PAGE = "<p>Welcome. The Pro plan costs ${} a month. Cancel at any time.</p>"
SCRIPT = 'cat >> prompts; head -n 1 answers; tail -n +2 answers > left; mv left answers; eval "$0"'


@pytest.fixture(autouse=True)
def _no_reader_is_left():
    yield
    readers.retire_all()


@pytest.fixture
def track(make, site, project):
    """track(**settings) gives the task, and a function that runs a cycle with these findings."""

    def track(then="true", **settings):
        site.give(PAGE.format(20), "text/html")
        goals = [{"id": "look", "fetch": site.url}, {"id": "note", "retries": 0}]
        monitor = Monitor(make(goals, agent=["/bin/sh", "-c", SCRIPT, then], **settings))

        def cycle(*answers):
            lines = (json.dumps({"success": True, "findings": each}) for each in answers)
            (project / "answers").write_text("\n".join(lines) + "\n")
            (project / "prompts").write_text("")
            monitor.cycle()
            assert monitor.task.describe()["status"] == "completed"
            return (project / "prompts").read_text()

        return monitor.task, cycle

    return track


def price(dollars, source="look", **keys):
    quote = f"Pro plan costs ${dollars} a month"
    found = {"text": f"Pro is ${dollars}", "key": "pro", "value": dollars}
    return found | {"source": source, "quote": quote} | keys


def marks(task):
    return {each["text"]: each["evidence"] for each in task.finding_list()}


def test_an_invention_is_exposed_and_never_stands_as_confirmed(track, site, manager, cli):
    task, cycle = track(lang="zh")
    invented = {"text": "已被收购", "source": site.url, "quote": "was bought by Acme"}
    unread = {"text": "将要上市", "source": "https://news.invalid/1", "quote": "IPO"}
    prompts = cycle([price(20, site.url), invented, unread], [{"text": "已被收购"}])
    assert prompts.count("# 请更正引文") == 1
    assert marks(task) == {"Pro is $20": "quoted", "已被收购": "not_found", "将要上市": "none"}
    assert "查无此据" in cli("inbox").out
    assert manager.inbox()["changes"][0]["items"][0]["evidence"] == "not_found"
    others, to_recheck = cycle([{"text": "另有消息", "new": True}]).split("# 需要复核的结论")
    assert "已被收购" in to_recheck
    assert "已被收购" not in others
    rest, unbacked = task.brief()["text"].split("## 来源未能印证")
    assert "已被收购" in unbacked
    assert "已被收购" not in rest
    assert "已确认" not in rest
    assert "将要上市（仅为智能体的说法：https://news.invalid/1）" in rest
    assert "Welcome. The <mark>Pro plan costs $20 a month</mark>. Cancel" in task.report("html")


def test_a_quote_can_be_mended_once_and_a_wrong_one_only_raises_a_doubt(track):
    task, cycle = track()
    assert "the value 25 is not in it" in cycle([price(20, value=25)], [price(20)])
    assert marks(task) == {"Pro is $20": "quoted"}
    for _ in range(2):
        cycle([price(35)], [price(35, "https://elsewhere.invalid")])
    assert marks(task) == {"Pro is $20": "quoted", "Pro is $35": "not_found"}
    assert [each["certain"] for each in task.finding_list()] == [True, False]
    cycle([price(20)])
    assert [each["id"] for each in task.brief()["items"]] == ["f1"]


def test_a_quote_that_leaves_its_page_is_news_and_is_rechecked(track, site, manager):
    task, cycle = track()
    cycle([price(20)])
    site.give(PAGE.format(35), "text/html")
    assert "# Conclusions to recheck" in cycle([])
    assert marks(task) == {"Pro is $20": "gone"}
    assert task.brief()["changes"] == manager.inbox()["changes"][0]["gone"] == 1
    assert "❗ Pro is $20 (⚠ no longer in its source: look)" in task.brief()["text"]
    cycle([price(35)])
    assert marks(task) == {"Pro is $35": "quoted"}


def test_an_item_that_leaves_its_feed_stays_quoted(track, site):
    task, cycle = track()
    site.give(rss("Version 2 is out"), "application/rss+xml")
    cycle([{"text": "v2", "source": f"{site.url}news", "quote": "version 2 is out"}])
    site.give(rss("Something else"), "application/rss+xml")
    cycle([])
    assert marks(task) == {"v2": "quoted"}


def test_only_a_listed_host_is_fetched_for_a_citation(make, site):
    site.give(PAGE.format(20), "text/html")
    assert make(["a"]).finding_add(**price(20, site.url))["evidence"] == "none"
    assert site.paths == []
    task = make(["a"], sources=[site.url])
    sly = site.url.replace("//", "//a@")
    assert task.finding_add(**price(20, sly))["evidence"] == "none"
    assert task.finding_add(**price(20, f"{site.url}plans#pro"))["evidence"] == "quoted"
    assert site.paths == ["/plans"]
    assert marks(task) == {"Pro is $20": "quoted"}
    with pytest.raises(InvalidInputError, match="no host"):
        make(["a"], sources=["example.com/docs"])


def test_a_file_counts_only_if_it_is_the_folders_and_no_agent_wrote_it(make, project, run):
    names = ["owner.txt", "agent.txt", ".env", "../outside.txt", "link.txt"]
    for name in ("owner.txt", ".env", "../outside.txt"):
        (project / name).write_text("It costs 5 EUR.")
    (project / "link.txt").symlink_to(project.parent / "outside.txt")
    answer = {"findings": [{"text": n, "source": n, "quote": "5 EUR", "new": True} for n in names]}
    script = 'cp owner.txt agent.txt; echo "$0"'
    task = make([{"id": "a", "agent": ["/bin/sh", "-c", script, json.dumps(answer)]}])
    run(task)
    assert marks(task) == dict.fromkeys(names, "none") | {"owner.txt": "quoted"}
    (project / "agent.txt").write_text("It costs 5 EUR. A later edit hides nothing.")
    assert task.finding_add("Again", source="agent.txt", quote="5 EUR")["evidence"] == "none"


def test_a_caller_cannot_quote_what_it_has_supplied(make, project, site):
    task = make(["a"], sources=[site.url])
    (project / "notes.txt").write_text("Acme has bought it.")
    site.give("<p>No results for: Acme has bought it</p>", "text/html")
    for source in ("notes.txt", f"{site.url}?q=Acme+has+bought+it"):
        found = task.finding_add(source, source=source, quote="Acme has bought it")
        assert found["evidence"] == "none"

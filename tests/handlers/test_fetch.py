"""`fetch`, against a server on loopback."""

import gzip
from contextlib import closing

import httpx
import pytest

from long_term_task.handlers.fetch import FetchError, fetch
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.specs import spec, taskfile
from tests.site import Site, rss

PAGE = """<html><style>p{}</style><h1>价格</h1><p class=a>每月 <b>25</b>
元</p><p class=a>镕基<script>x</script>"""
ATOM = """<feed xmlns="http://www.w3.org/2005/Atom"><entry><id>urn:1</id><title>a &lt; b</title>
<link href="/1"/><updated>2026-01-05T08:00:00+08:00</updated>
<summary type="html">&lt;p&gt;One &lt;i&gt;two&lt;/i&gt;&lt;/p&gt;</summary></entry></feed>"""


def result(site, select=None):
    return fetch(site.url, select, {})["result"]


def test_a_feed_gives_its_items(site):
    site.give(ATOM, "text/xml")
    published = "2026-01-05T00:00:00+00:00"
    item = {"id": "urn:1", "title": "a < b", "link": f"{site.url}1", "published": published}
    assert result(site) == [item | {"summary": "One two"}]
    site.give(rss("甲", "乙").replace("?>", ' encoding="gbk"?>').encode("gbk"), "text/html")
    first = result(site)
    site.give(rss("乙", "甲"), "application/rss+xml")
    assert result(site) == first[::-1] and first[0]["id"] != first[1]["id"]
    assert result(site, "[].title") == ["乙", "甲"]


@pytest.mark.parametrize(
    ("head", "kind"),
    [("", "text/html; charset=gbk"), ('<meta charset="gb2312">', "text/html"), ("", "text/html")],
)
def test_a_gbk_page_gives_its_text_or_what_is_selected(site, head, kind):
    filler = "<p>本页面列出了各个套餐的价格，如有变化，恕不另行通知。</p>"
    site.give((head + filler + PAGE).encode("gbk"), kind)
    assert result(site).endswith("通知。\n价格\n每月 25 元\n镕基")
    assert result(site, "p.a") == ["每月 25 元", "镕基"]


def test_json_gives_its_value_and_may_be_really_empty(site):
    site.give({"rows": [{"n": 0}], "none": []}, "text/plain")
    picks = ("rows[0].n", "none", "none[].n", "rows[?n > `1`]")
    assert [result(site, each) for each in picks] == [0, [], [], []]


@pytest.mark.parametrize(
    ("answer", "select", "cause"),
    [
        (([], "application/json", 500), None, "answered 500"),
        (('{"a": [1', "application/json"), None, "not valid JSON"),
        (("", "text/html"), None, "empty"),
        ((rss("a", "b")[:-30], "text/xml"), None, "feed is broken"),
        (("<p>Log in</p>", "application/rss+xml"), None, "feed is broken"),
        (({"rows": [{"n": 1}]},), "items", "matches nothing"),
        (({"rows": [{"n": 1}]},), "rows[].name", "matches nothing"),
        (([{"name": "v1"}],), "[].{id: tag}", "matches nothing"),
        (({"rows": []},), "p.a >", "not a JMESPath"),
        ((PAGE, "text/html"), "table", "matches no text"),
        ((PAGE, "text/html"), "[]x", "not a CSS selector"),
        (("<script>draw()</script>", "text/html"), None, "no text"),
        ((b"%PDF", "application/pdf"), None, "application/pdf"),
    ],
)
def test_trouble_is_a_failure_and_never_a_result(site, answer, select, cause):
    site.give(*answer)
    with pytest.raises(FetchError, match=cause):
        result(site, select)


def test_the_limit_holds_after_decompression_and_a_cut_body_fails(site):
    site.give(gzip.compress(b"a" * (11 << 20)), "text/plain", Content_Encoding="gzip")
    with pytest.raises(FetchError, match="10 MiB"):
        result(site)
    whole = gzip.compress(str(list(range(9999))).encode())
    site.give(whole, "text/plain", Content_Encoding="gzip")
    assert result(site).endswith("9998]")
    site.give(whole[:-999], "text/plain", Content_Encoding="gzip")
    with pytest.raises(FetchError, match="cut short"):
        result(site)
    site.give("<p>Half", "text/html", Content_Length=100)
    with pytest.raises(httpx.RemoteProtocolError):
        result(site)


@pytest.mark.parametrize(
    ("status", "header", "wait"),
    [(429, "", "10m"), (503, "90", 90), (429, "Wed, 21 Oct 2015 07:28:00 GMT", 1)],
)
def test_a_quota_means_not_now(site, status, header, wait):
    site.give("", status=status, Retry_After=header)
    assert fetch(site.url, None, {}) == {"retry_after": wait}


def test_a_header_does_not_follow_a_redirect_to_another_server(site, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    with closing(Site()) as other:
        other.give([1])
        site.give("", status=302, Location=other.url)
        assert fetch(site.url, None, {"X-Key": "a $$ ${TOKEN}"}) == {"result": [1]}
    assert [each["X-Key"] for each in site.requests + other.requests] == ["a $ hunter2", None]
    with pytest.raises(FetchError, match="needs the variable UNSET"):
        fetch(site.url, None, {"X-Key": "$UNSET"})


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

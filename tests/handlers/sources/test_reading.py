"""Reading feeds, JSON, pages and PDFs from a server on loopback."""

import gzip
import socket
import time
from contextlib import closing

import httpx
import pytest

from long_term_task.handlers.sources import guard
from long_term_task.handlers.sources.reading import read
from long_term_task.handlers.sources.request import FetchError, Request, Unavailable
from long_term_task.ledger.specs.fetching import origin_of
from tests.site import Site, pdf, rss

PAGE = """<html><style>p{}</style><h1>价格</h1><p class=a>每月 <b>25</b>
元</p><p class=a>镕基<script>x</script>"""
ATOM = """<feed xmlns="http://www.w3.org/2005/Atom"><entry><id>urn:1</id><title>a &lt; b</title>
<link href="/1"/><updated>2026-01-05T08:00:00+08:00</updated>
<summary type="html">&lt;p&gt;One &lt;i&gt;two&lt;/i&gt;&lt;/p&gt;</summary></entry></feed>"""


def result(site, select=None, **options):
    return read(Request(site.url, select, **options))["value"]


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
        ((b"%PDF-1.4 half", "application/pdf"), None, "PDF is damaged"),
        ((pdf(), "application/pdf"), None, "no text"),
        ((pdf("a"), "application/pdf"), "p", "Remove `select`"),
        ((b"PK", "application/zip"), None, "application/zip"),
        (([{"lang": "en"}],), "[?lang==en]", "Write 'en'"),
        (([{"draft": False}],), "[?draft==false]", "Write `false`"),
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
    with pytest.raises(FetchError, match="RemoteProtocolError"):
        result(site)


def test_a_gzip_body_of_two_members_is_whole(site):
    site.give(gzip.compress(b"one ") + gzip.compress(b"two"), "text/plain", Content_Encoding="gzip")
    assert result(site) == "one two"


@pytest.mark.parametrize(
    ("status", "headers", "wait"),
    [
        (429, {}, None),
        (202, {}, None),
        (503, {}, None),
        (500, {"Retry_After": "90"}, 90),
        (429, {"Retry_After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        (403, {"X_RateLimit_Remaining": 0, "X_RateLimit_Reset": 1}, 0),
    ],
)
def test_a_busy_server_means_not_now(site, status, headers, wait):
    site.give({"a": 1}, status=status, **headers)
    with pytest.raises(Unavailable) as caught:
        result(site)
    assert caught.value.seconds == wait


def test_a_refusal_with_quota_left_is_a_failure(site):
    site.give("", status=403, X_RateLimit_Remaining=59, X_RateLimit_Reset=int(time.time()))
    with pytest.raises(FetchError, match="403") as caught:
        result(site)
    assert not isinstance(caught.value, Unavailable)


def test_only_the_user_agent_follows_a_redirect_to_another_server(site):
    with closing(Site()) as other:
        other.give([1])
        site.give("", status=302, Location=other.url)
        assert result(site, headers={"X-Key": "k", "User-Agent": "mine"}) == [1]
    sent = [(each["X-Key"], each["User-Agent"]) for each in site.requests + other.requests]
    assert sent == [("k", "mine"), (None, "mine")]


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<p>Sold out<p hidden>In stock", "Sold out"),
        ('<p style="color: red; DISPLAY : none">Sold out</p>In stock', "In stock"),
        ("<style>.off {display: none}</style><p class=off>Sold out<p>In stock", "In stock"),
        ("<style>p {display: none} .on {display: block}</style><p>a<p class=on>b", "b"),
        ("<style>@media print {p {display: none}} body {display: none}</style><p>a", "a"),
        ('<div hidden id="S:0">Streamed</div>', "Streamed"),
        ("$19<sup>99</sup> on the 1<sup>st</sup>", "$19^99 on the 1st"),
        ("<del>900</del><ins>850</ins>", "~~900~~ 850"),
        ("Was <del><p>900<p><s>800</s></p></del><s> </s>850", "Was\n~~900~~\n~~800~~\n850"),
        ("<p>It&nbsp;costs 20&#8239;500&nbsp;€", "It costs 20\u202f500 €"),
        (
            'Tea<img alt="In [the] shop">$5<input type=image alt=Buy>',
            "Tea ![In (the) shop] $5 ![Buy]",
        ),
        ('a<img alt=""><img alt=x.png><img alt=t width=1><img alt=d role=presentation>', "a"),
        ("<button disabled>Buy</button><button>Save</button>", "Buy [disabled] Save"),
        ("<select><option disabled>S<option>M</select>", "S [disabled] M"),
        ("<input type=submit value=Buy disabled>", "[Buy] [disabled]"),
        ("<pre>if a:\n    b</pre>c", "if a:\n    b\nc"),
        ("<details><summary>Q</summary>A</details>", "Q\nA"),
        ("<nav>Help</nav><main>Seats: <select><option>1<option>5", "Help\nSeats: 1 5"),
        ('<input type=submit value="Sold out">', "[Sold out]"),
        ("<div class=a>" * 3000 + "Deep", "Deep"),
    ],
    ids=lambda each: each[:20],
)
def test_a_page_gives_what_a_reader_sees(site, html, text):
    site.give(html, "text/html")
    assert result(site) == text


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("<p>Für März: 5 €</p><!-- ".encode() + b"\xa9 -->", "text/html; charset=utf-8"),
        ("<p>Für März: 5 €".encode("cp1252"), "text/html; charset=iso-8859-1"),
        ("<p>Für März: 5 €".encode("cp1252"), "text/html"),
        ("<p>Für März: 5 €".encode(), "text/html; charset=iso-8859-1"),
        ("<!doctype html><p>Für März: 5 €".encode(), "application/octet-stream"),
    ],
)
def test_a_page_is_decoded_as_a_browser_does(site, body, kind):
    site.give(body, kind)
    assert result(site) == "Für März: 5 €"


def test_a_logo_alone_is_no_text_unless_it_is_selected(site):
    site.give("<div id=app><img alt=Shop></div>", "text/html")
    assert result(site, "img") == ["![Shop]"]
    with pytest.raises(FetchError, match="has no text"):
        result(site)


def test_a_selected_item_has_the_text_by_which_release_1_1_knew_it(site):
    card = '<p class=card><img alt="Blue mug">Blue mug 1&nbsp;200 <button disabled>Buy</button>'
    site.give(card, "text/html")
    assert result(site, ".card") == ["Blue mug 1 200 Buy"]


def test_ignore_leaves_out_elements_and_patterns(site):
    site.give("<p>Pro $20 <i class=ad>Buy!</i><p>Updated 5 minutes ago<p class=ad>Buy", "text/html")
    ignore = [".ad", r"/updated \d+ minutes ago/i"]
    assert result(site, ignore=ignore) == "Pro $20"
    assert result(site, "p", ignore=ignore) == ["Pro $20"]
    site.give({"note": "Fine. Updated 5 minutes ago"})
    assert result(site, ignore=ignore) == {"note": "Fine."}


def test_addresses_are_absolute(site):
    site.give('<base href="/docs/"><a href="1.pdf">a</a><a href="http://[">b</a><a>', "text/html")
    assert result(site, "a::attr(href)") == [f"{site.url}docs/1.pdf"]


@pytest.mark.parametrize("kind", ["application/pdf", "application/octet-stream", "text/html"])
def test_a_pdf_gives_its_text(site, kind):
    site.give(pdf("Agents that last", "We find 3 things."), kind)
    assert result(site) == "Agents that last\nWe find 3 things."


@pytest.mark.parametrize(
    ("written", "title"),
    [
        ("Fair&nbsp;day", "Fair day"),
        ("Fish & chips", "Fish & chips"),
        ("Until\b May", "Until May"),
        ("When $k&lt;n$ and $p&gt;2$", "When $k<n$ and $p>2$"),
        ("&lt;b&gt;A&lt;/b&gt; vector&lt;int&gt;", "A vector<int>"),
    ],
)
def test_a_small_flaw_loses_no_item_and_no_text(site, written, title):
    item = f"<item><description>{written}</description><link>http://[</link></item>"
    site.give("\n" + rss("März").replace("</channel>", f"{item}</channel>"), "application/rss+xml")
    first, second = result(site)
    assert (first["title"], second["summary"], second["link"]) == ("März", title, None)


@pytest.mark.parametrize("kind", ["text/xml", "text/html", "application/octet-stream"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_feed_is_known_by_its_body(site, kind, encoding):
    start = f'<?xml version="1.0" encoding="{encoding}"?><!-- blog -> feed -->'
    site.give((start + ATOM).encode(encoding), kind)
    assert result(site, "[].id") == ["urn:1"]


def test_a_json_feed_gives_its_items_from_all_pages(site):
    feed = {"version": "https://jsonfeed.org/version/1.1"}
    first = {"id": 2, "title": "B", "url": "/b", "date_published": "2026-01-05T08:00:00+08:00"}
    site.give(feed | {"items": [first], "next_url": "/older"}, "application/feed+json")
    site.give(feed | {"items": [{"id": "1", "content_html": "<p>A"}]}, at="older")
    assert [list(each.values()) for each in result(site)] == [
        ["2", "B", f"{site.url}b", "2026-01-05T00:00:00+00:00", ""],
        ["1", "", None, None, "A"],
    ]


def test_a_list_goes_on_over_at_most_ten_pages(site):
    for page in range(12):
        link = f'</{page + 1}>; rel="next", </11>; rel="last"'
        site.give([page], at=str(page) if page else None, Link=link)
    assert result(site, headers={"X-Key": "k"}) == list(range(10))
    assert {each["X-Key"] for each in site.requests} == {"k"}
    assert (result(site, "[:2]"), result(site, "[0]")) == ([0, 1], 0)
    site.give(ATOM.replace("<entry>", '<link rel="next" href="/old"/><entry>'), "text/xml")
    site.give(ATOM.replace("urn:1", "urn:0"), "text/xml", at="old")
    assert result(site, "[].id") == ["urn:1", "urn:0"]


def test_a_page_that_a_filter_empties_is_not_the_last(site):
    site.give([{"beta": True}], Link='</2>; rel="next"')
    site.give([{"beta": False}], at="2")
    assert result(site, "[?!beta]", only_new=True) == [{"beta": False}]


def test_a_date_is_sent_back_only_if_the_page_is_older_than_its_answer(site):
    site.give("a", "text/plain", Last_Modified=(date := "Mon, 05 Jan 2026 00:00:00 GMT"))
    result(site, memory=read(Request(site.url))["memory"])
    assert site.requests[-1]["If-Modified-Since"] == date


def test_an_address_from_data_reaches_only_the_private_origins_that_are_named(site):
    named = [origin_of(site.url)]
    with closing(Site()) as other:
        other.give([2])
        site.give([1])
        assert result(site, named_origins=named) == [1]
        port = other.server_port
        for url in (other.url, f"http://localhost:{port}/", f"http://[::ffff:127.0.0.1]:{port}/"):
            with pytest.raises(FetchError, match="private address"):
                read(Request(url, named_origins=named))
        site.give("", status=302, Location=other.url)
        with pytest.raises(FetchError, match="private address"):
            result(site, named_origins=named)
        site.give([1], Link=f'<{other.url}>; rel="next"')
        with pytest.raises(FetchError, match="private address"):
            result(site)
    assert other.requests == []


def test_a_name_that_turns_private_after_the_check_is_sent_nothing(site, monkeypatch):
    """The public answer is only looked at. The one connection is to this test's server."""

    def resolve(host, port, *_, **__):
        address = "127.0.0.1" if port else "1.2.3.4"
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (address, port))]

    site.give([1])
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    with pytest.raises(FetchError, match="private address"):
        read(Request(f"http://turning.test:{site.server_port}/", named_origins=[]))
    assert site.requests == []


@pytest.mark.parametrize("host", ["198.18.0.1", "127.0.0.1.", "0x7f.1", "router", "nas.local."])
def test_a_proxy_that_answers_every_name_opens_no_private_host(monkeypatch, host):
    """Nothing is connected to."""
    fake = [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("198.18.0.7", 0))]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: fake)
    guard.require_public(httpx.Request("GET", "http://papers.test/"))
    with pytest.raises(FetchError, match="private address"):
        guard.require_public(httpx.Request("GET", f"http://{host}/"))

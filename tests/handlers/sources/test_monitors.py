"""Tasks that watch sources, over several cycles."""

import json
from contextlib import closing

import pytest
from sqlalchemy import delete, select, update

from long_term_task.handlers.sources import readers
from long_term_task.ledger.db.models import Attempt, Delivery, Event, SeenItem, Source
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution import identities
from long_term_task.ledger.lifecycle import waits
from long_term_task.templates import message
from tests.handlers.sources.monitor import Monitor
from tests.site import Site, rss

HTML, USE = "text/html", {"id": "use", "retries": 0}
HOUR = 3600


@pytest.fixture(autouse=True)
def _no_reader_is_left():
    yield
    readers.retire_all()


@pytest.fixture
def watch(make, site):
    def watch(*later, task=(), **keys):
        look = {"id": "look", "fetch": site.url, "only_new": True, "retry_delay": "0s"}
        chat = [{"apprise_env": "NO_SUCH_CHAT"}]
        return Monitor(make([look | keys, *later], notify=chat, **dict(task)))

    return watch


def pages(site, count):
    return {"for_each": [f"{site.url}{n}" for n in range(count)], "fetch": "${item}"}


def messages(store):
    """What is on its way to the chat, but for the end of a task that has no schedule."""
    with store.read() as tx:
        events = tx.scalars(select(Event).join(Delivery).order_by(Event.id)).all()
        return ["\n".join(message.build(store, tx, each)) for each in events if not is_end(each)]


def needs(manager):
    return [each for each in manager.inbox()["needs_you"] if each["kind"] != "undelivered"]


def is_end(event):
    return event.name == "task_completed" and not event.data["failed"]


def cycles(monitor, site, *bodies, kind=HTML):
    results = []
    for body in bodies:
        site.give(body, kind)
        results.append(monitor.cycle())
    return results


def test_the_prompt_leads_with_the_one_page_of_twenty_that_changed(watch, site, store):
    monitor = watch(USE, **pages(site, 20))
    for n in range(20):
        site.give(f"<h1>Shop {n}</h1><p>Shipping is free.<p>Footer", HTML, at=str(n))
    monitor.cycle()
    assert (
        "This is the baseline" in monitor.prompt and monitor.given["changes"]["look.1"]["baseline"]
    )
    assert monitor.cycle() is None
    site.give("<h1>Shop 13</h1><p>Shipping costs $5.<p>Footer", HTML, at="13")
    monitor.cycle()
    lead = monitor.prompt.partition("# Your goal")[0]
    assert (
        f"## {site.url}13\n\n      Shop 13\n    - Shipping is free.\n    + Shipping costs" in lead
    )
    assert "19 other sources" in lead and monitor.prompt.count("Shop ") == 1
    assert monitor.given["changes"]["look.14"] == {
        "source": f"{site.url}13",
        "added": ["Shipping costs $5."],
        "removed": ["Shipping is free."],
        "baseline": False,
    }
    assert monitor.change("look.1") == ([], []) and messages(store) == []


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_a_change_that_no_goal_takes_up_is_sent_and_shown(watch, site, store, cli, lang):
    monitor = watch(task={"lang": lang}, **pages(site, 2))
    site.give("<p>Same", HTML, at="1")
    cycles(
        monitor, site, *(f"<p>Pro costs {n} a month.<p>&lt;b&gt;" for n in ("$20", "$25", "$25"))
    )
    [sent] = messages(store)
    for text in (sent, cli("inbox").out, monitor.task.report().replace("\\", "")):
        assert f"{site.url}0" in text and "Pro costs [$20 → $25] a month." in text
    assert "Pro costs <del>$20</del><ins>$25</ins> a month." in monitor.task.report("html")


def test_a_later_fetch_does_not_take_a_change_up(watch, site, store):
    monitor = watch({"id": "get", "for_each": "look", "fetch": "${item}"}, select="a::attr(href)")
    cycles(monitor, site, "<a href=1>a</a>", "<a href=1>a</a><a href=2>b</a>")
    [sent] = messages(store)
    assert f"+ {site.url}2" in sent and site.paths[-1] == "/2"


def test_a_fetch_needs_no_title(make):
    goals = [
        {"fetch": "http://me:pw@127.0.0.1/a?key=k"},
        {"for_each": ["http://127.0.0.1"], "fetch": "${item}"},
    ]
    assert [g["title"] for g in make(goals).describe()["goals"][:2]] == [
        "Fetch 127.0.0.1",
        "Fetch ${item}",
    ]


def test_a_selection_is_compared_with_the_last_one(watch, site):
    monitor = watch(USE, select="p")
    stock = ("<p>In stock", "<p>Sold out", "<p>In stock")
    assert cycles(monitor, site, *stock) == [["In stock"], ["Sold out"], ["In stock"]]
    prices = ("<p>$50<p>$20", "<p>$20<p>$50", "<p>$20<p>$20")
    assert cycles(monitor, site, *prices) == [["$50", "$20"], None, ["$20"]]
    assert monitor.change() == (["$50"], ["$20"])
    assert cycles(monitor, site, "<p>$20") == [[]] and monitor.change() == (["$20"], [])


def test_a_new_file_behind_the_same_link_text_is_a_change(watch, site):
    monitor = watch(USE, select="li a")
    links = [f'<li><a href="/{n}.pdf">Minutes</a>' for n in (2, 1)]
    assert cycles(monitor, site, links[1], "".join(links)) == [["Minutes"]] * 2
    assert monitor.change() == ([], [f"Minutes <{site.url}2.pdf>"])


def test_cards_may_change_places_but_not_their_values(watch, site):
    def cards(*pairs):
        return "".join(f"<div class=card><h2>{name}</h2>{state}</div>" for name, state in pairs)

    monitor = watch(USE)
    a, b, c = ("Kettle", "In stock"), ("Toaster", "Sold out"), ("Mug", "$5")
    assert cycles(monitor, site, cards(a, b, c), cards(c, b, a))[1] is None
    cycles(monitor, site, cards(b, ("Mug", "$4"), a))
    assert monitor.change() == (["$5"], ["$4"])
    assert cycles(monitor, site, cards((b[0], a[1]), ("Mug", "$4"), (a[0], b[1])))[0]


@pytest.mark.parametrize("cell", ["<th>", "<td colspan=2>"])
def test_rows_may_change_places_but_not_their_heading(watch, site, cell):
    def table(*rows):
        return "<table>" + "".join(f"<tr>{cell if ' ' in each else '<td>'}{each}" for each in rows)

    monitor = watch(USE)
    first = table("In stock", "Mug", "Pan", "Sold out", "Kettle", "Jug")
    shuffled = table("In stock", "Pan", "Mug", "Sold out", "Jug", "Kettle")
    assert cycles(monitor, site, first, shuffled)[1] is None
    assert cycles(monitor, site, table("In stock", "Pan", "Kettle", "Mug", "Sold out", "Jug"))[0]
    assert monitor.change() == (["Kettle"], ["Kettle"])


def test_another_ignore_is_a_new_baseline_and_no_change(watch, site, store):
    cycles(watch(), site, "<p>Pro<p class=ad>Buy")
    cycles(watch(ignore=[".ad"]), site, "<p>Pro<p class=ad>Buy", "<p>Pro<p class=ad>Sell")
    assert messages(store) == []


def test_an_untitled_source_keeps_its_history_when_another_is_put_before_it(make, site):
    def plan(*names):
        return Monitor(make([{"fetch": site.url + each, "only_new": True} for each in names]))

    site.give([1], at="a")
    site.give([2], at="b")
    plan("a").cycle()
    site.give([3, 1], at="a")
    (monitor := plan("b", "a")).cycle()
    monitor.cycle()
    told = [(each["source"], each["added"]) for each in monitor.events("source_changed")]
    assert told == [(f"{site.url}a", ["3"])]


def test_a_list_that_is_read_another_way_is_a_new_baseline(watch, site, store):
    cycles(watch(select="[].title"), site, rss("a", "b"))
    cycles(watch(), site, rss("a", "b"), rss("c", "a", "b"))
    assert [each["added"] for each in watch().events("source_changed")] == [[f"c <{site.url}news>"]]


def test_a_change_that_is_taken_back_before_a_goal_has_dealt_with_it_is_told(watch, site, clock):
    monitor = watch(USE, task={"schedule": "hourly"})
    for state, error in (("In stock", None), *[("Sold out", "No.")] * 2, ("In stock", None)):
        site.give(f"<p>{state}", HTML)
        monitor.cycle(error)
        clock.advance(HOUR)
    told = [(each["added"], each["taken_up"]) for each in monitor.events("source_changed")]
    assert told == [(["Sold out"], True), (["In stock"], False)]


def feed(*items):
    tags = ("guid", "title", "link", "pubDate")
    written = ("".join(f"<{t}>{v}</{t}>" for t, v in zip(tags, i, strict=True) if v) for i in items)
    return (
        "<rss><channel>" + "".join(f"<item>{each}</item>" for each in written) + "</channel></rss>"
    )


def titles(results):
    return [each and [item["title"] for item in each] for each in results]


def test_items_that_share_a_guid_each_arrive_once(watch, site):
    a, b, c = (("g", name, f"/{name}", "") for name in "abc")
    bodies = (feed(a), feed(b, a), feed(("g", "b, mended", "/b", ""), a), feed(c))
    assert titles(cycles(watch(USE), site, *bodies)) == [["a"], ["b"], None, ["c"]]


def test_an_item_without_a_guid_is_new_on_a_new_date_but_not_with_a_new_title(watch, site):
    def status(title, day):
        return feed(("", title, "/status", f"{day} Jan 2026 08:00:00 GMT"))

    bodies = (status("Down", 5), status("Down", 6), status("Down!", 6), status("Down!", 6))
    assert titles(cycles(watch(USE), site, *bodies)) == [["Down"], ["Down"], None, None]


def test_paging_ends_at_an_item_that_was_seen(watch, site):
    monitor = watch(USE)
    assert cycles(monitor, site, [2, 1], kind="application/json") == [[2, 1]]
    site.give([6, 5], Link='</b>; rel="next"')
    site.give([4, 3, 2], at="b", Link='</c>; rel="next"')
    assert monitor.cycle() == [6, 5, 4, 3] and "/c" not in site.paths


@pytest.mark.parametrize("body", ["<p>A page", rss("a")])
def test_a_304_is_no_change_and_loses_no_change(watch, site, body):
    monitor = watch(USE, task={"on_failure": "continue"})
    site.give(body, HTML, ETag='"1"')
    first = monitor.cycle(error="Not now.")
    assert first and [monitor.cycle(), monitor.cycle()] == [first, None]
    assert site.statuses == [200, 304, 304]


def test_a_broken_page_is_named_once_and_starts_no_agent(watch, site, store, manager):
    monitor = watch(USE, **pages(site, 2))
    cycles(monitor, site, "<p>Same")
    site.give("", HTML, 404, at="1")
    assert [monitor.cycle() for _ in range(3)] == [None] * 3
    [need], [sent] = needs(manager), messages(store)
    assert need["kind"] == "source_broken" and site.statuses.count(404) == 3 + 1 + 1
    assert all(f"{site.url}1" in text and "404" in text for text in (need["text"], sent))
    cycles(monitor, site, "<p>Other")
    assert monitor.change("look.1") == (["Same"], ["Other"]) and monitor.cycle() is None
    site.give("<p>Same", HTML, at="1")
    assert monitor.cycle() is None and needs(manager) == []
    assert [f"{site.url}1" in each for each in messages(store)] == [True, True]
    assert len(monitor.events("source_recovered")) == 1


def test_a_broken_page_is_counted_as_failed_and_not_as_done(watch, site, cli):
    monitor = watch(**pages(site, 3))
    site.give("", HTML, 404, at="1")
    cycles(monitor, site, "<p>Same")
    assert "3/4 goals done, 1 failed." in cli("exec", "job").out.splitlines()[-1]
    assert "3/4 goals done, 1 failed" in cli("context", "job").out
    assert "Done: 3 of 4 goals, and 1 failed" in cli("report", "job").out


def first_wait(monitor):
    with monitor._workspace.reading(monitor.task.id) as (tx, task):
        wait = waits.of_task(tx, task)[0]
        return wait.reason, wait.until and round(wait.until - tx.now)


@pytest.mark.parametrize(("status", "headers"), [(503, {}), (429, {"Retry_After": 0})])
def test_an_outage_is_waited_out_ever_slower_and_then_needs_the_owner(
    watch, site, clock, manager, status, headers
):
    monitor, pauses = watch(USE, retries=0), []
    site.give("", status=status, **headers)
    monitor.cycle()
    while (wait := first_wait(monitor))[0] == "source_down":
        pauses.append(wait[1])
        clock.advance(wait[1])
        monitor.cycle()
    assert pauses[1] == 2 * pauses[0] and pauses[-1] == 1800 and sum(pauses) >= 6 * HOUR
    [need] = needs(manager)
    assert need["kind"] == "failed" and site.url in need["text"]


def test_no_network_is_waited_out_and_one_dead_host_is_not(watch, site, clock):
    with closing(Site()) as gone:
        pass
    alone = watch(fetch=gone.url, task={"name": "alone"})
    alone.cycle()
    assert first_wait(alone) == ("source_down", 60)
    monitor, began = watch(for_each=[gone.url, site.url], fetch="${item}"), clock.now
    cycles(monitor, site, "<p>Up")
    while not monitor.task.is_completed:
        clock.advance(first_wait(monitor)[1])
        monitor.cycle()
    assert clock.now - began <= 900 and monitor.events("source_broken")[0]["source"] == gone.url
    monitor.cycle()
    assert monitor.task.is_completed


@pytest.mark.parametrize(
    ("first", "then", "given"),
    [("<p>Log in", "<p>Prices", "Prices"), (["a"], ["b"], ["a", "b"])],
)
def test_a_new_slot_fetches_again_and_loses_no_item(watch, site, clock, first, then, given):
    monitor = watch(USE, task={"schedule": "hourly"})
    site.give(first, HTML)
    monitor.cycle(error="It is the login page.")
    site.give(then, HTML)
    clock.advance(HOUR)
    assert monitor.cycle() == given


def test_json_that_only_the_reader_can_nest_so_deep_fails_the_attempt(watch, site):
    monitor = watch(retries=0)
    cycles(monitor, site, '{"a":' * 975 + "1" + "}" * 975, kind="application/json")
    assert "nested too deeply" in monitor.task.describe()["goals"][0]["last_error"]


def test_an_item_is_escaped_into_an_address_with_variables(make, site, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2-x7")
    site.give({"echo": "hunter2-x7"})
    each = {"for_each": [{"id": "a/b?c"}], "fetch": site.url + "${item.id}?$top=1&t=${API_TOKEN}"}
    old_name = {"id": "other", "for_each": ["x y"], "fetch": site.url + "${LTT_ITEM}.html"}
    assert Monitor(make([{"id": "look"} | each, old_name, USE])).cycle() == [{"echo": "***"}]
    assert site.paths == ["/a%2Fb%3Fc?$top=1&t=hunter2-x7", "/x%20y.html"]


def test_an_address_from_data_gets_no_headers_and_no_unnamed_private_origin(make, site):
    each = {"for_each": "list", "headers": {"X-Key": "k"}, "retries": 0}
    with closing(Site()) as other:
        site.give([f"{site.url}a", other.url, "file:///etc/hostname"])
        site.give("A", "text/plain", at="a")
        goals = [
            {"id": "list", "fetch": site.url},
            {"id": "look", "fetch": "${item}"} | each,
            {"id": "own", "fetch": site.url + "about/${item}"} | each,
        ]
        monitor = Monitor(make([*goals, USE], on_failure="continue"))
        assert monitor.cycle() == ["A", None, None] and other.requests == []
    assert [each["X-Key"] for each in site.requests] == [None, None, "k", "k", "k"]
    assert "private address" in monitor.given["failures"][0]["error"]


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ({"select": "[?prerelease==false]"}, "Write `false`"),
        ({"select": '[?lang=="en"]'}, "Write 'en'"),
        ({"ignore": ["Updated 5 minutes ago!"]}, "/pattern/"),
        ({"ignore": ["/(/"]}, "no valid pattern"),
        ({"fetch": "http://127.0.0.1/${item}"}, "needs a `for_each`"),
        ({"fetch": "${item}/a", "for_each": ["http://127.0.0.1"]}, "whole address"),
        ({"fetch": "${item}", "for_each": ["example.com"]}, "http://"),
        ({"fetch": "${item}", "for_each": [{"url": "http://127.0.0.1"}]}, "item.url"),
    ],
)
def test_a_mistake_is_refused_with_the_right_spelling(watch, keys, remedy):
    with pytest.raises(InvalidInputError, match=r"line \d") as caught:
        watch(**keys)
    assert remedy in str(caught.value)


def as_of_the_last_release(store, result, digest="", item=None):
    """It had no rows for sources, and stored this result and this one seen item."""
    with store.write() as tx:
        tx.execute(delete(Source))
        tx.execute(update(Attempt).values(result_json=json.dumps(result)))
        tx.execute(update(SeenItem).values(digest=digest, item_json=item and json.dumps(item)))


@pytest.mark.parametrize(("added", "told"), [("", []), ("<p>Team: $40", [["Team: $40"]])])
def test_an_upgraded_monitor_tells_only_what_is_really_new(watch, site, store, added, told):
    page = "<p>Für $19<sup>99</sup><p hidden>Sold out</p><input type=submit value=Buy>"
    page += "<p><img alt=Logo>Tea <button disabled>Order</button>"
    monitor, old = watch(), "FÃ¼r $1999\nSold out\nTea Order"
    cycles(monitor, site, page)
    as_of_the_last_release(store, old, item=identities.digest(old))
    cycles(monitor, site, page + added, page + added)
    assert [each["added"] for each in monitor.events("source_changed")] == told
    cycles(monitor, site, page + added + "<p>Later")
    assert monitor.events("source_changed")[-1]["added"] == ["Later"]


def test_an_upgraded_feed_keeps_the_items_that_it_had(watch, site, store):
    old, new = (("", name, "/a", "5 Jan 2026 08:00:00 GMT") for name in ("Old", "New"))
    monitor = watch(USE)
    cycles(monitor, site, feed(old))
    old_id = identities.digest(f"{site.url}a\nOld")[:16]
    as_of_the_last_release(store, [], identities.digest(old_id))
    assert titles(cycles(monitor, site, feed(new, old))) == [["New"]]


def test_a_feed_that_was_read_as_a_page_is_no_news_after_an_upgrade(watch, site, store):
    monitor = watch()
    cycles(monitor, site, rss("a"))
    as_of_the_last_release(store, "a", item=identities.digest("a"))
    cycles(monitor, site, rss("a"), rss("b", "a"))
    assert [each["added"] for each in monitor.events("source_changed")] == [[f"b <{site.url}news>"]]


@pytest.mark.parametrize(("chars", "is_kept"), [(10, True), (600_000, False)])
def test_only_a_small_batch_of_pages_is_kept_as_previous(watch, site, chars, is_kept):
    monitor = watch(USE, **pages(site, 2))
    cycles(monitor, site, "a" * chars, "b", kind="text/plain")
    assert ("look" in monitor.given["previous"]) == is_kept


@pytest.mark.parametrize(("only_new", "new"), [(True, ["Mug"]), ("@", None)])
def test_a_cards_image_is_a_change_but_makes_it_no_other_item(watch, site, only_new, new):
    cards = [f'<p class=card>Mug <img alt="{each}">' for each in ("Sold out", "In stock")]
    monitor = watch(USE, select=".card", only_new=only_new)
    assert cycles(monitor, site, *cards) == [["Mug"], new]

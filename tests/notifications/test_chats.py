"""What Apprise's own plugins send to each chat service, which a loopback server stands in for."""

import pytest
from requests.adapters import HTTPAdapter

from long_term_task.ledger import page_address
from long_term_task.operations import working
from tests.templates.test_report import MARKDOWN

URLS = {
    "wecom": "wecombot://key",
    "dingtalk": "dingtalk://12345678",
    "ntfy": "ntfy://topic",
    "feishu": "feishu://token",
    "slack": "slack://T1/B2/c3",
    "telegram": "tgram://123456789:abcdefg/100",
    "discord": f"discord://{'1' * 24}/{'t' * 64}",
}
MARKUP = "@everyone <!channel> <@123> <b>b</b> **c** [d](http://e) a_b & f"


@pytest.fixture(autouse=True)
def every_request_goes_to_the_receiver(receiver, monkeypatch):
    send = HTTPAdapter.send

    def send_to_receiver(adapter, request, **options):
        request.url = receiver.url + request.path_url
        return send(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(HTTPAdapter, "send", send_to_receiver)
    receiver.answer = b"ok"


def text_of(sent):
    if "attachments" in sent:
        return sent["attachments"][0]["text"]
    text = sent.get("text") or sent.get("message") or sent["content"]
    return text if isinstance(text, str) else text.get("content") or text["text"]


@pytest.fixture
def sent(receiver, deliver):
    def sent():
        deliver()
        return text_of(receiver.accepted[0])

    return sent


def notify(service, event="brief_published"):
    return [{"apprise": URLS[service], "events": [event]}]


@pytest.mark.parametrize("service", ["wecom", "dingtalk", "webhook"])
def test_a_200_with_an_errcode_is_a_failure(make, receiver, deliver, clock, service):
    receiver.headers = {"Content-Type": "application/json"}
    receiver.answer = b'{"errcode": 45009, "errmsg": "hunter2"}'
    target = {"apprise": URLS[service]} if service in URLS else {"webhook": receiver.url}
    task = make(["a"], notify=[target])
    task.done()
    deliver()
    [issue] = task.check()["issues"]
    assert "errcode 45009" in issue and "hunter2" not in issue
    receiver.answer = b'{"errcode": 0, "errmsg": "ok"}'
    clock.advance(1)
    deliver()
    assert not task.check()["undelivered"]


@pytest.mark.parametrize(
    ("service", "encoding", "limit"),
    [("wecom", "utf-8", 2048), ("discord", "utf-16-le", 4000), ("telegram", "utf-16-le", 8192)],
)
def test_a_long_brief_fits_the_service(make, sent, service, encoding, limit):
    task = make(["看"], name="很长的名字" * 20, notify=notify(service))
    task.done(findings=["价格上涨了😀**<<" * 300])
    text = sent()
    assert limit / 2 < len(text.encode(encoding)) <= limit
    assert f"ltt brief {task.id} --since 0" in text


@pytest.mark.parametrize("finding", ["价格上涨了" * 400, "😀" * 2000, "价格 up 了" * 400], ids=len)
def test_a_long_brief_fits_ntfy_and_is_not_sent_as_a_file(make, sent, receiver, finding):
    task = make(["看"], name="很长的名字" * 20, notify=notify("ntfy"))
    task.done(findings=[finding])
    text = sent()
    assert 2000 < len(text.encode()) < 4096 and f"ltt brief {task.id} --since 0" in text
    assert receiver.requests[0].path == "/"


@pytest.mark.parametrize(
    ("service", "status", "answer"),
    [*((each, 400, b"") for each in URLS), ("dingtalk", 200, b'{"errcode": 310000}')],
)
def test_a_message_that_is_refused_for_good_blocks_nothing(
    make, receiver, deliver, service, status, answer
):
    receiver.status, receiver.answer = status, answer
    task = make(["a", "b"], notify=notify(service, "goal_completed"))
    task.done()
    deliver()
    [trouble] = task.check()["undelivered"]
    assert (trouble["waiting"], trouble["given_up"]) == (0, 1)
    receiver.status, receiver.answer = 200, b"ok"
    receiver.requests.clear()
    task.done()
    deliver()
    assert len(receiver.accepted) == 1


def test_sending_changes_nothing_for_the_rest_of_the_process(make, sent):
    import requests
    from apprise.plugins import wecombot

    make(["a"], notify=notify("wecom", "task_completed")).done()
    assert sent()
    assert requests.Session.send.__code__.co_filename == requests.sessions.__file__
    assert wecombot.NotifyWeComBot.send.__globals__["requests"] is requests


@pytest.mark.parametrize(("status", "is_final"), [(400, True), (429, False), (500, False)])
@pytest.mark.parametrize("kind", ["slack", "pagerduty", "custom"])
def test_a_blocks_refusal_is_final_like_any_other(receiver, monkeypatch, kind, status, is_final):
    from prefect.blocks import notifications as blocks

    from long_term_task.blocks import notifying

    block = {
        "slack": lambda: blocks.SlackWebhook(url=URLS["slack"]),
        "pagerduty": lambda: blocks.PagerDutyWebHook(integration_key="a", api_key="b"),
        "custom": lambda: blocks.CustomWebhookNotificationBlock(
            name="n", url=receiver.url, json_data={"text": "{{body}}"}
        ),
    }[kind]()
    monkeypatch.setattr(notifying.Block, "load", lambda *_, **__: block)
    receiver.status = status
    with pytest.raises(notifying.NotDelivered, match=f"answered {status}") as raised:
        notifying.send_through_block("a/b", [("job", "Done")])
    assert raised.value.is_final is is_final


def test_a_brief_that_is_cut_keeps_its_changes(make, receiver, deliver):
    task = make(["看"], notify=notify("wecom"), brief="full")
    for number in range(8):
        task.finding_add(f"第{number}条" + "旧的结论" * 40, key=f"k{number}")
    task.brief(publish=True)
    task.done(findings=["出了新版本。"])
    deliver()
    assert "出了新版本。" in text_of(receiver.accepted[1])


@pytest.mark.parametrize(
    ("service", "heading"),
    [
        ("slack", "*Baseline:*"),
        ("telegram", "<b>Baseline:</b>"),
        ("discord", "**Baseline:**"),
        ("dingtalk", "\nBaseline:\n"),
        ("feishu", "\nBaseline:\n"),
    ],
)
def test_a_brief_is_formatted_and_mentions_nobody(make, sent, receiver, service, heading):
    make(["a"], name=MARKUP, notify=notify(service)).done(findings=[MARKUP])
    text = sent()
    assert heading in text and "##" not in text
    for mention in ("@everyone", "<!channel", "<@123"):
        assert mention not in str(receiver.accepted)
    shown = text.replace("\u200b", "")
    if service == "discord":
        [inline] = [each for each in MARKDOWN.parse(shown) if each.type == "inline"]
        assert "".join(each.content for each in inline.children).count(MARKUP) == 2
    elif service == "telegram":
        assert shown.count("&lt;b&gt;b&lt;/b&gt; **c** [d](http://e) a_b &amp; f") == 2
    elif service == "slack":
        assert "<" not in shown and "b&lt;/b> `**c**` [d](http://e) a_b &amp; f" in shown
    else:
        assert shown.count(MARKUP) == 2


@pytest.mark.parametrize("lang", ["en", "zh"])
@pytest.mark.parametrize("size", [1, 900])
def test_an_approval_shows_what_is_approved_and_keeps_its_commands(
    manager, make, sent, clock, lang, size
):
    approval = {"id": "ok", "title": "发布", "approval": True, "acceptance": "要有来源。" * size}
    goals = [*"abcd", {"title": "先看", "id": "e"}, approval]
    task = make(goals, lang=lang, notify=[{"apprise": URLS["wecom"]}])
    for name in "abcde":
        task.done(result={"草稿": "很长。" * size + f"结尾{name}"})
    clock.advance(61)
    task.check()
    text = sent()
    assert len(text.encode()) <= 2048 and "要有来源。" in text
    assert all(f"结尾{name}" in text for name in "abcde")
    yes, no = text.splitlines()[-2:]
    which = f"{task.id} ok --cycle 1 --seen {manager.inbox()['needs_you'][0]['seen']}"
    assert yes.endswith(f"ltt approve {which}") and f"ltt fail {which} --error " in no


@pytest.mark.parametrize("lang", ["en", "zh"])
@pytest.mark.parametrize("size", [1, 100])
def test_a_question_shows_its_options_and_keeps_its_command(make, sent, lang, size):
    task = make(["a"], lang=lang, notify=notify("wecom", "question_asked"))
    options = [f"{number}号" + "方案" * size for number in range(20)]
    working.ask(task._workspace, task.id, "a", "背景。" * 30 * size + "选哪个？", options)
    text = sent()
    assert len(text.encode()) <= 2048 and "选哪个？" in text
    assert all(f"• {number}号方案" in text for number in range(20))
    assert f"ltt answer {task.id} q1 " in text.splitlines()[-1]


def test_an_override_that_is_too_long_keeps_its_command(make, sent, work_dir):
    task = make(["a"], notify=notify("wecom", "task_completed"))
    (work_dir / "templates").mkdir(exist_ok=True)
    override = "Mine\nltt status {{ data.task_id }}\n{{ '长' * 5000 }}"
    (work_dir / "templates/message.en.txt.j2").write_text(override)
    task.done()
    text = sent()
    assert len(text.encode()) <= 2048 and text.endswith(f"ltt status {task.id}")


def test_a_block_gets_its_services_markup_and_its_answer_is_read(receiver, monkeypatch):
    from prefect.blocks.notifications import SlackWebhook

    from long_term_task.blocks import notifying

    def send(service):
        block = SlackWebhook(url=URLS[service])
        monkeypatch.setattr(notifying.Block, "load", lambda *_, **__: block)
        drafts = [("job", "长" * 40_000), ("job", f"Baseline:\n{MARKUP}")]
        notifying.send_through_block("slack-webhook/team", drafts)

    send("slack")
    text = text_of(receiver.accepted[0])
    assert text.startswith("*Baseline:*") and "<" not in text
    receiver.answer = b'{"errcode": 93000}'
    with pytest.raises(notifying.NotDelivered, match="errcode 93000"):
        send("wecom")


@pytest.mark.parametrize("service", ["feishu", "dingtalk", "wecom", "slack", "telegram"])
def test_a_message_links_to_its_matter_through_the_tunnel(make, cli, project, sent, service):
    (project / "config.yaml").write_text("public_url: https://laptop.example.ts.net")
    cli("config", "config.yaml")
    task = make([{"id": "ok_"}], notify=notify(service, "question_asked"))
    task.ask("ok_", "很长" * 900)
    text = sent()
    assert f"https://laptop.example.ts.net/tasks/{task.id}/goals/ok_" in text
    assert "sign-in" not in text


def test_without_a_tunnel_a_message_has_no_link(make, store, sent):
    with store.write() as tx:
        page_address.remember(tx, "http://127.0.0.1:4210/")
    make(["a"], notify=notify("feishu", "question_asked")).ask("g1", "Which?")
    assert "http" not in sent()


def test_a_chinese_brief_in_a_chat_has_only_what_changed(make, receiver, deliver):
    task = make(["看"], name="价格", notify=notify("feishu"))
    task.done(findings=["专业版每月五元。", "总部在杭州。"])
    task.run(again=True)
    task.done(findings=["专业版每月五元。", "新开了法兰克福机房。"])
    deliver()
    text, whole = text_of(receiver.accepted[1]), task.brief()["text"]
    assert "法兰克福" in text
    for left_out in ("不变项", "专业版", "历史结论", "杭州"):
        assert left_out in whole and left_out not in text

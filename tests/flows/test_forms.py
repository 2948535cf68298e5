"""Approvals and questions as paused runs, on a real Prefect server."""

import pytest

from long_term_task.blocks import Ledger
from long_term_task.blocks.base import document_name, saved_block
from long_term_task.flows.forms import Forms
from long_term_task.flows.inbox_page import InboxPage
from long_term_task.ledger import page_address
from tests.support import AWKWARD_TITLE, events_named

APPROVAL = {"id": "ok", "title": "Check the draft", "approval": True, "acceptance": "Under a page"}
PLAN = [{"id": "outline", "title": "Outline"}, {"id": "draft", "title": "Draft"}, APPROVAL, "Send"]


class Ui:
    """Makes the requests that the UI makes."""

    def __init__(self, store, api):
        self._store, self.api = store, api
        self.restart()

    def restart(self):
        self.forms = Forms(saved_block(Ledger, self._store))

    def runs(self, **criteria):
        own = {"tags": {"all_": [document_name(self._store), "ltt-needs-you"]}} | criteria
        return self.api.post("/flow_runs/filter", json={"flow_runs": own}).json()

    def paused(self):
        self.forms.sync()
        return self.runs(state={"type": {"any_": ["PAUSED"]}})

    def read(self, run, part):
        key = run["state"]["state_details"]["run_input_keyset"][part]
        return self.api.get(f"/flow_runs/{run['id']}/input/{key}").json()

    def resume(self, run, **fields):
        answer = self.api.post(f"/flow_runs/{run['id']}/resume", json={"run_input": fields})
        return answer.json()["status"]

    def state(self, run):
        self.forms.sync()
        return self.api.get(f"/flow_runs/{run['id']}").json()["state"]["name"]


@pytest.fixture
def ui(store, on_prefect):
    yield (ui := Ui(store, on_prefect))
    for run in ui.runs():
        on_prefect.delete(f"/flow_runs/{run['id']}")


@pytest.fixture
def task(make):
    """It waits for its approval."""
    task = make(PLAN)
    task.done(result="Three parts")
    task.done(result="First draft")
    return task


def statuses(task):
    return [goal["status"] for goal in task.describe()["goals"]]


def test_a_no_has_the_work_redone_and_a_yes_passes_on_its_note(task, ui):
    (first,) = ui.paused()
    assert first["name"] == "Approve: Check the draft (job)"
    assert (first["deployment_id"], first["state"]["state_details"]["pause_timeout"]) == (None,) * 2
    assert all(text in ui.read(first, "description") for text in ("Under a page", "First draft"))
    assert ui.read(first, "schema")["properties"]["redo"]["enum"] == ["outline", "draft"]
    ui.resume(first, decision="no", reason="Too long", redo="draft")
    assert ui.state(first) == "Rejected" and not ui.paused()
    assert statuses(task) == ["done", "todo", "todo", "todo"]

    task.done(result="Second draft")
    (second,) = ui.paused()
    assert all(text in ui.read(second, "description") for text in ("Too long", "Second draft"))
    assert ui.resume(first, decision="yes") == "ABORT"
    ui.resume(second, decision="yes", reason="Send it today")
    assert ui.state(second) == "Approved"
    assert task.describe()["goals"][2]["result"] == "Send it today"


def test_a_no_without_a_reason_is_asked_again_as_it_was_filled_in(task, ui):
    (run,) = ui.paused()
    assert ui.resume(run, decision="no") == "REJECT"
    assert ui.resume(run, decision="no", reason=" ", redo="outline") == "ACCEPT"
    (again,) = ui.paused()
    assert again["id"] == run["id"] and "A no needs a reason." in ui.read(again, "description")
    assert ui.read(again, "schema")["properties"]["redo"]["default"] == "outline"
    assert not events_named(task, "task_failed")
    ui.resume(again, decision="no", reason="Not wanted")
    assert (ui.state(run), task.status) == ("Rejected", "failed")


@pytest.mark.parametrize("meanwhile", ["rejected", "reopened", "paused", "erased"])
def test_an_answer_to_a_form_that_is_out_of_date_changes_nothing(task, ui, cli, meanwhile):
    (run,) = ui.paused()
    cli(
        *{
            "rejected": ("fail", task.id, "ok", "--error", "No", "--redo", "draft"),
            "reopened": ("goal", "reopen", task.id, "draft"),
            "paused": ("pause", task.id),
            "erased": ("delete", task.id, "--hard"),
        }[meanwhile]
    )
    if is_asked_again := meanwhile in ("rejected", "reopened"):
        task.done(result="First draft")  # The same words, for other work.
    assert ui.resume(run, decision="yes") == "ACCEPT"
    assert ui.state(run) == "Outdated" and len(ui.paused()) == is_asked_again
    assert meanwhile == "erased" or statuses(task)[2] == "todo"


def test_a_form_closes_when_it_is_answered_elsewhere(task, ui, cli):
    (run,) = ui.paused()
    cli("approve", task.id, "ok")
    assert ui.state(run) == "Closed"


def test_a_form_and_its_answer_outlast_a_restart(task, ui):
    (run,) = ui.paused()
    ui.restart()
    assert [each["id"] for each in ui.paused()] == [run["id"]]
    ui.resume(run, decision="yes")
    ui.restart()
    assert ui.state(run) == "Approved"


@pytest.mark.parametrize("state", ["CANCELLING", "COMPLETED", "RUNNING", "PENDING", None])
def test_other_buttons_decide_nothing_and_the_form_comes_back(task, ui, state):
    (run,) = ui.paused()
    path = f"/flow_runs/{run['id']}"
    body = {"state": {"type": state}, "force": True}
    ui.api.post(f"{path}/set_state", json=body) if state else ui.api.delete(path)
    (again,) = ui.paused()
    assert statuses(task)[2] == "todo" and ui.resume(again, decision="yes") == "ACCEPT"
    assert ui.state(again) == "Approved"


def test_a_question_takes_an_option_and_words_of_ones_own(make, ui, cli):
    task = make([{"id": "a", "title": "写周报"}])
    cli("ask", task.id, "a", AWKWARD_TITLE, "--option", "{{ 7*7 }}", "--option", "B")
    (run,) = ui.paused()
    assert run["name"] == f"提问：{AWKWARD_TITLE}（job）"
    ui.resume(run)
    assert "请填写回答" in ui.read(ui.paused()[0], "description")
    ui.resume(run, option="{{ 7*7 }}", answer="$(id)")
    assert ui.state(run) == "Answered"
    assert events_named(task, "question_answered")[0]["answer"] == "{{ 7*7 }}\n$(id)"


def test_users_text_is_no_markup_on_a_form(make, ui):
    from markdown_it import MarkdownIt

    lines = ["# one *a", "b* ![x](y) \\", "```", "<img src=x>", "- [z]: y", "```"]
    task = make(["Draft", APPROVAL | {"title": "<b>*ok*</b>"}])
    task.done(result="\n".join(lines))
    html = MarkdownIt().render(ui.read(ui.paused()[0], "description"))
    assert "<h3>&lt;b&gt;*ok*&lt;/b&gt;</h3>" in html
    assert " <br>".join(lines).replace("<img src=x>", "&lt;img src=x&gt;") in html


def test_the_inbox_keeps_its_address_and_links_to_the_forms(task, ui, store, cli):
    def shown():
        ui.forms.sync()
        page.update(ui.forms.links)
        return ui.api.get(f"/artifacts/{page.url.rpartition('/')[2]}").json()

    page, (run,) = InboxPage(saved_block(Ledger, store), "/v2"), ui.paused()
    first = shown()
    assert f"[{run['name']}](/v2/runs/flow-run/{run['id']})" in first["data"]
    assert f"ltt approve {task.id} ok" in first["data"] and shown() == first
    cli("approve", task.id, "ok")
    assert "ltt approve" not in shown()["data"]
    page = InboxPage(saved_block(Ledger, store), "/v2")
    assert shown()["id"] == first["id"]
    ui.api.delete(f"/artifacts/{first['id']}")
    cli("pause", task.id)
    assert shown()["description"] == "Inbox"


def test_waiting_costs_one_request_a_pass_and_none_with_nothing_open(task, ui, cli):
    sent = []
    ui.paused()
    ui.forms._client._client.event_hooks["request"].append(sent.append)
    ui.forms.sync()
    assert [request.url.path for request in sent] == ["/api/flow_runs/count"]
    cli("approve", task.id, "ok")
    ui.forms.sync()
    sent.clear()
    ui.forms.sync()
    assert not sent


def test_a_form_and_the_inbox_link_to_the_owners_page(store, task, ui):
    with store.write() as tx:
        page_address.remember(tx, "http://127.0.0.1:4300/")
    (run,) = ui.paused()
    at_the_matter = f"http://127.0.0.1:4300/tasks/{task.id}/goals/ok"
    assert f"]({at_the_matter})" in ui.read(run, "description")
    assert at_the_matter in run["state"]["message"]
    assert "also if it is a no" in ui.read(run, "schema")["properties"]["decision"]["description"]
    (page := InboxPage(saved_block(Ledger, store), "/v2")).update([])
    shown = ui.api.get(f"/artifacts/{page.find_or_create()}").json()["data"]
    assert "[Your ltt page](http://127.0.0.1:4300/)" in shown

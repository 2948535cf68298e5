"""The one rule for secrets, in a goal's output, in what is shown and in an export."""

import json
import os

import pytest

from long_term_task.handlers.group import ProcessGroup
from long_term_task.handlers.job import Job
from long_term_task.handlers.logs import Mask
from long_term_task.ledger import secrets
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.plans import graph
from long_term_task.starter import Starter
from tests.handlers.recorder import Recorded
from tests.notifications.receiver import Receiver
from tests.support import wait_for

SECRET = "hunter2-x7x7"
PEM = f"-----BEGIN PRIVATE KEY-----\n{'x7' * 32}\n{'X7x7' * 8}\n-----END PRIVATE KEY-----"
SECRETS = {
    "API_TOKEN": SECRET,
    "PGPASSWORD": "x7 'quoted' \"too\"",
    "DB_PASS": "密码x7x7",
    "STRIPE_KEY": "x7x7x7",
    "apiKey": "x7x7x7x7x7",
    "SECRET_KEY_BASE": "7" + "x7" * 9,
    "AWS_SECRET_ACCESS_KEY": "/aX7x7/x7x7X7",
    "SLACK_WEBHOOK_URL": "https://chat.test/x7/7",
    "DATABASE_URL": "postgresql://app:x7%40x7x7@db/shop",
    "FEED": "https://news.test/rss?lang=en&api_key=x7x7x7x7x",
    "CONNECTION": "host=db password=x7x7-7",
    "MODEL_LOGIN": "sk-" + "x7" * 12,
    "DEPLOY": PEM,
}
ORDINARY = {
    "USE_AUTH": "1",
    "HAS_TOKEN": "true",
    "API_AUTH": "disabled",
    "OLDPWD": "/home/me/project",
    "SSH_AUTH_SOCK": "/tmp/ssh-XXXXab12Cd/agent.4711",
    "GIT_AUTHOR_NAME": "The ltt authors",
    "KEYBOARD_LAYOUT": "dvorak-intl",
    "PASSENGER_COUNT": "1234567",
    "SORT_KEY": "created_at",
    "MAX_TOKENS": "200000",
    "TOKEN_BUDGET": "2000000",
    "TOKEN_URL": "https://login.test/oauth/token",
    "GOOGLE_APPLICATION_CREDENTIALS": "/etc/google/account.json",
    "PASSWORD_FILE": "password.txt",
    "GIT_COMMIT": "3f9a" * 10,
    "BUILD": "123e4567-e89b-12d3-a456-426614174000",
    "SHEET_ID": "1Bx9" * 11,
    "BRANCH": "fix-task-resume-queue-settings",
    "PAGE": "https://news.test/?keywords=language-models&author=someone",
    "REMOTE": "ssh://git@code.test/ltt",
}


def run_first_goal(store, made, inherited=None):
    starter, log = Starter(os.getcwd(), os.environ | (inherited or {}), os.getpid()), bytearray()
    with store.read() as tx:
        task = tasks.find(tx, made.id)
        job = Job(store, tx, task, graph.all_goals(tx, task)[0], starter)
    with ProcessGroup() as group:
        return job.run(group, log.extend, Recorded()), log.decode()


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("is_inherited", [False, True])
def test_a_traced_secret_is_masked(make, store, project, shell, is_inherited):
    lines = [f'echo "{name} is ${name}"' for name in SECRETS]
    (project / "script").write_text("\n".join([*lines, 'echo "$DEPLOY" | sed -n 3p', "false"]))
    made = make([{"title": "a", "run": f"{shell} -x script"}], env={} if is_inherited else SECRETS)
    failure, log = run_first_goal(store, made, SECRETS if is_inherited else {})
    assert "x7" not in (log + failure.error).lower()
    assert "+ echo" in log and "FEED is https://news.test/rss?lang=en&***\n" in log


def test_ordinary_output_is_left_as_it_is(make, store, project):
    line = " ".join(f'"${name}"' for name in ORDINARY)
    run = f'echo {line} "$PWD" postgres; test -n "$LTT_IDEMPOTENCY_KEY"'
    made = make([{"title": "a", "run": run}], env=ORDINARY | {"DB_PASSWORD": "postgres"})
    result = run_first_goal(store, made)[0].result
    assert result == " ".join([*ORDINARY.values(), str(project), "postgres"])


def test_a_secret_that_begins_with_another_is_masked_wherever_the_stream_is_split():
    stream = b"a x7x7x7-longer, a x7x7x7"
    for at in range(len(stream)):
        passed = bytearray()
        mask = Mask([b"x7x7x7", b"x7x7x7-longer"], passed.extend)
        mask.write(stream[:at])
        mask.write(stream[at:])
        mask.close()
        assert passed == b"a ***, a ***"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:pw@a.test/feed", "https://***@a.test/feed"),
        (f"https://{'x7' * 10}@a.test/", "https://***@a.test/"),
        (
            "https://a.test/?q=1&api_key=abc&key=k1#top",
            "https://a.test/?q=1&api_key=***&key=***#top",
        ),
        ("https://a.test/?X-Amz-Signature=a%2Fb", "https://a.test/?X-Amz-Signature=***"),
        ("https://a.test/@me/feed?q=a:b@c", "https://a.test/@me/feed?q=a:b@c"),
    ],
)
def test_an_address_is_shown_without_its_secrets(url, shown):
    assert secrets.masked_address(url) == shown


def test_an_export_keeps_by_the_same_rule(make, cli):
    make(["a"], env=SECRETS | ORDINARY)
    [task] = [each for each in cli.json("export") if each.get("table") == "tasks"]
    assert task["row"]["settings"]["env"] == ORDINARY
    assert set(task["omitted"]) == {f"env {name}" for name in SECRETS}


def test_a_fetchs_secrets_are_exported_only_if_asked_for(make, cli, tmp_path):
    fetch = {
        "fetch": f"http://me:{SECRET}@127.0.0.1:1/?page=2&api_key={SECRET}",
        "headers": {"Authorization": f"Bearer {SECRET}", "X-Api-Key": "${KEY}", "Accept": "a/b"},
    }
    batch = {"title": "each", "for_each": "list", "goals": [{"title": "get", **fetch}]}
    task = make([{"id": "list"}, batch, {"title": "alone", **fetch}])
    task.done(result=["a", "b"], findings=[f"It takes {SECRET}."])
    goals = [e["row"] for e in cli.json("export", "--secrets") if e.get("table") == "goals"]
    assert sum(SECRET in json.dumps(each["settings"]) for each in goals) == 4
    text = cli("export").out
    assert SECRET not in text and "It takes ***." in text
    assert text.count("?page=2&api_key=***") == 5 and text.count('"X-Api-Key": "${KEY}"') == 4
    (tmp_path / "export").write_text(text)
    elsewhere = ("--work-dir", tmp_path / "other")
    said = cli(*elsewhere, "import", tmp_path / "export", env={"LTT_DATABASE_URL": ""}).out
    assert "fetch http://***@127.0.0.1:1/" in said and "headers Authorization" in said


def test_a_fetch_sends_its_secrets_and_keeps_no_echo_of_them(make, store, site):
    site.give({"you sent": [SECRET, "other-x7x7"]})
    headers = {"Authorization": "Bearer other-x7x7"}
    made = make([{"title": "a", "fetch": f"{site.url}?api_key={SECRET}", "headers": headers}])
    assert run_first_goal(store, made)[0].result == {"you sent": ["***", "***"]}
    assert site.requests[0]["Authorization"] == "Bearer other-x7x7"


def test_a_traced_secret_reaches_nothing_that_the_service_shows_or_sends(warm, project, work_dir):
    import httpx

    from long_term_task.deployments import connection

    run = 'set -x; echo "traced $API_TOKEN $OTHER_PASSWORD"'
    agent = ["sh", "-c", f"cat > prompt; {run}; false"]
    goals = [
        {"title": "a", "run": run},
        {"title": "b", "agent": agent, "retries": 1, "retry_delay": "0s"},
        {"title": "c", "fetch": f"http://127.0.0.1:1/?token={SECRET}"},
    ]
    with Receiver() as receiver:
        task = warm.apply(goals, env={"API_TOKEN": SECRET}, notify=[{"webhook": receiver.url}])
        ran = warm("exec", task, env={"OTHER_PASSWORD": "other-x7x7"}, code=1)
        wait_for(lambda: "task_failed_final" in str(receiver.accepted))
    settings = connection.find(work_dir, {}).settings

    def in_prefect():
        login = tuple(settings["PREFECT_API_AUTH_STRING"].split(":"))
        url = f"{settings['PREFECT_API_URL']}/logs/filter"
        return httpx.post(url, json={"sort": "TIMESTAMP_DESC"}, auth=login).text

    wait_for(lambda: "traced *** ***" in in_prefect())
    shown = {"exec": ran.out + ran.err, "webhook": str(receiver.accepted), "prefect": in_prefect()}
    shown["prompt"] = (project / "prompt").read_text()
    for command in ("status", "events", "logs", "report", "context", "check"):
        for form in ([], ["--json"]):
            shown[command, *form] = warm.in_process(command, task, *form, code=None).out
    shown |= {name: warm.in_process(name, "--json", code=None).out for name in ("inbox", "export")}
    shown |= {path.name: path.read_text() for path in work_dir.rglob("*.log")}
    assert [name for name, text in shown.items() if "x7x7" in text] == []
    assert all("traced *** ***" in shown[each] for each in ("webhook", "prompt", "inbox", "export"))


def test_what_a_running_goal_gives_to_ltt_is_masked(make, cli):
    task = make([{"id": "a"}, {"id": "b"}], env={"API_TOKEN": SECRET}, order="free")
    for command in (
        ("finding", "add", "job", f"It is {SECRET}."),
        ("board", "job", "--agent", "a", "--data", json.dumps({"seen": [SECRET]})),
        ("goal", "add", "job", f"Try {SECRET}"),
        ("fail", "job", "a", "--error", SECRET),
        ("done", "job", "a", "--result", SECRET),
        ("ask", "job", "b", f"Is {SECRET} right?"),
    ):
        cli(*command, env={"LTT_TASK_ID": task.id, "LTT_GOAL_ID": "a"})
        assert SECRET not in cli("--json", "status", "job").out
    assert "It is ***." in cli("--json", "brief", "job").out


def test_the_status_shows_settings_without_their_secrets(make, cli):
    metadata = {"api_key": SECRET, "db": [f"postgres://me:{SECRET}@host/db"], "team": "web"}
    agent, fallback = ["mine", "--api-key", SECRET, "-v"], f"claude --token={SECRET}"
    task = make(["a"], metadata=metadata, agent=agent, fallback=fallback)
    shown = cli.json("status", "job")["config"]
    assert SECRET not in json.dumps(shown) and shown["metadata"]["team"] == "web"
    assert shown["agent"] == ["mine", "--api-key", "***", "-v"]
    assert task.config["metadata"] == metadata

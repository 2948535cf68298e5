"""`ltt config`."""

import json

import jsonschema
import pytest
import yaml

from long_term_task.handlers import environment
from long_term_task.ledger import config

WHOLE = """\
notify: [{apprise_env: CHAT}]
digest: "30 8 * * *"
budget: {day: {runs: 60}, month: {usd: 50}}
chat: {telegram: {token_env: BOT_TOKEN, user: 12345}}
public_url: https://laptop.example.ts.net
"""
SECRET = [
    {"apprise": "json://first-secret@127.0.0.1:1"},
    {"apprise": "json://second-secret@127.0.0.1:1"},
    {"webhook": "http://me:third-secret@127.0.0.1:1/hook"},
]


@pytest.fixture
def apply(cli, manager, project):
    def apply(text, **options):
        (project / "config.yaml").write_text(text if isinstance(text, str) else json.dumps(text))
        return cli("config", "config.yaml", **options)

    return apply


def test_settings_are_stored_with_the_first_machines_time_zone(apply, cli):
    apply(WHOLE, env={"TZ": "Asia/Shanghai"})
    apply(WHOLE, env={"TZ": "UTC"})
    assert cli.json("config") == yaml.safe_load(WHOLE) | {"timezone": "Asia/Shanghai"}
    jsonschema.validate(cli.json("config"), cli.json("schema", "--config"))
    assert apply("{}").out == "{}\n"


def test_what_is_printed_has_no_secret_and_can_be_stored_again(apply, cli, store):
    printed = apply({"notify": SECRET}).out
    assert "secret" not in printed + cli("export").out
    apply(printed + "digest: daily\n")
    with store.read() as tx:
        assert (config.read(tx).notify, config.read(tx).digest) == (SECRET, "daily")
    assert "can't tell which" in apply({"notify": [{"apprise": "json://***"}]}, code=1).err


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "write {}"),
        ("budget:\n  usd: 5", "line 2: Unknown key `usd`. A `budget` over all tasks takes: day"),
        ("budget:\n  day:\n    runs: 0", "line 3: The budget's `runs` must be above zero"),
        ("budget: {month: {usd: $50}}", "`usd` must be a number"),
        ("digest: daily", "Nobody would get the digest"),
        ("digest: '8:30'", "is not a schedule"),
        ("digets: daily", "Did you mean `digest`?"),
        ("chat: {telegram: {token_env: '123:AAsecret', user: 1}}", "not its value"),
        ("chat: {telegram: {token_env: T}}", "`user` is missing"),
        ("public_url: http://example.com", "unencrypted"),
        ("public_url: https://example.com/ltt", "takes no path"),
        ("public_url: https://me:secret@example.com", "takes no password"),
        ("timezone: Beijing", "not a time zone"),
    ],
)
def test_a_bad_file_is_refused_and_changes_nothing(apply, cli, text, said):
    before = apply(WHOLE).out
    error = apply(text, code=1).err
    assert said in error and "secret@" not in error and "AAsecret" not in error
    assert cli("config").out == before


def test_a_running_goal_cannot_change_them(apply, cli, make):
    before, task = apply(WHOLE).out, make(["a"])
    inside = {"LTT_TASK_ID": task.id, "LTT_GOAL_ID": "g1"}
    assert "inside a running goal" in apply("{}", env=inside, code=1).err
    assert cli("config").out == before
    assert "tried to change the settings for all tasks" in cli("inbox").out


def test_a_default_receivers_address_is_masked_in_goals_output(apply, make, store):
    apply("notify: [{apprise_env: CHAT}]")
    task, env = make(["a"]), {"CHAT": "ntfy://127.0.0.1:1/plainwords"}
    with task._workspace.reading(task.id) as (tx, row):
        assert env["CHAT"].encode() in environment.secrets_in(env, tx, row)

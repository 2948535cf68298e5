"""A unit starts the service with the settings of the shell that printed it."""

import json
import os
import plistlib
import shlex
from pathlib import Path

import pytest

from long_term_task.deployments.service import units
from tests.deployments.service.helpers import reach
from tests.support import Cli, noting

KINDS = ["systemd", "launchd"]
SETTINGS = {
    "PREFECT_API_URL": "http://me:hush@127.0.0.1:1/api",
    "PREFECT_API_KEY": 'hush "100%" $HOME\n密',
    "LTT_MAX_AGENTS": "2",
    "LTT_LEASE": "2m",
}


def parse(kind, unit):
    """The command line and the variables that the system would start it with."""
    if kind == "launchd":
        plist = plistlib.loads(unit.encode())
        return plist["ProgramArguments"], plist["EnvironmentVariables"]
    lines = [line.replace("%%", "%").partition("=") for line in unit.splitlines()]
    (argv,) = [shlex.split(value) for key, _, value in lines if key == "ExecStart"]
    pairs = [shlex.split(value)[0] for key, _, value in lines if key == "Environment"]
    return argv, dict(pair.split("=", 1) for pair in pairs)


@pytest.mark.parametrize("kind", KINDS)
def test_settings_are_kept_in_an_owner_only_file_and_not_in_the_unit(cli, kind):
    unit = cli("up", "--print-unit", kind, env=SETTINGS | {"UNRELATED": "1"}).out
    _, env = parse(kind, unit)
    started_with = units.with_saved_settings(env)
    assert SETTINGS.items() <= started_with.items() and "UNRELATED" not in started_with
    assert "hush" not in unit and os.stat(env["LTT_UNIT_SETTINGS"]).st_mode & 0o777 == 0o600
    assert units.with_saved_settings(env | {"LTT_LEASE": "9m"})["LTT_LEASE"] == "9m"


def test_a_start_without_such_a_unit_takes_no_saved_setting(cli):
    cli("up", "--print-unit", "systemd", env=SETTINGS)
    assert units.with_saved_settings({"PATH": "/bin"}) == {"PATH": "/bin"}


def test_printing_again_says_which_settings_are_dropped(cli):
    assert cli("up", "--print-unit", "launchd", env=SETTINGS).err == ""
    warning = cli("up", "--print-unit", "launchd", env={"LTT_LEASE": "1m"}).err
    assert "LTT_MAX_AGENTS, PREFECT_API_KEY, PREFECT_API_URL" in warning and "hush" not in warning


def test_a_unit_whose_settings_are_gone_opens_no_other_ledger(cli, tmp_path):
    _, env = parse("launchd", cli("up", "--print-unit", "launchd").out)
    Path(env["LTT_UNIT_SETTINGS"]).unlink()
    refused = cli("--work-dir", tmp_path / "new", "up", "--foreground", env=env, code=1)
    assert "--print-unit" in refused.err and not (tmp_path / "new").exists()


@pytest.mark.slow
@pytest.mark.postgres
def test_after_a_reboot_the_service_has_the_same_ledger_and_server(
    cli, postgres_url, prefect_server, project, work_dir
):
    cli.env = cli.env | prefect_server | {"LTT_DATABASE_URL": postgres_url}
    task = cli.apply(noting("a"))
    argv, env = parse("launchd", cli("up", "--print-unit", "launchd").out)
    system = Cli("/", env | {"HOME": os.environ["HOME"]}, script=argv[0])
    try:
        service = system.start(*argv[1:], "--json", stderr=None)
        assert json.loads(service.stdout.readline())["api_url"] == prefect_server["PREFECT_API_URL"]
        Cli(project, cli.env)("exec", task)
        reach(cli, task, status="completed")
        assert not (work_dir / "ledger.db").exists()
    finally:
        cli("down")
        system.close()

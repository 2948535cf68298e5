"""A command never leaves its caller's confinement by way of the service."""

import os
import resource
import shlex
import subprocess
import sys

import pytest

from long_term_task import confinement
from tests.support import LTT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It uses Linux's own tools.")
NAMESPACE = ["unshare", "--user", "--map-root-user"]


def under(wrapper, *args, **options):
    argv = [*wrapper, LTT, *args]
    ended = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
    if ended.stderr.startswith("unshare:"):
        pytest.skip("This machine allows no user namespaces.")
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended


@pytest.mark.parametrize(
    "wrapper",
    [
        NAMESPACE,
        [*NAMESPACE, "--pid", "--fork"],
        ["setpriv", "--no-new-privs"],
        ["prlimit", "--fsize=1000000000"],
        ["nice"],
    ],
    ids=shlex.join,
)
def test_a_confined_callers_command_runs_in_the_caller_and_once(warm, wrapper):
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    task = '{"name": "piped", "goals": ["A", "B"]}'
    warm("apply", "/dev/stdin", stdin=task)
    assert "sqlalchemy" in under(wrapper, "done", "piped", env=env).stderr
    assert warm.status("piped")["state"]["current_step"] == 1


def test_a_goal_keeps_its_callers_limit_and_umask(warm, project):
    task = warm.apply([{"title": "a", "run": "(ulimit -n; umask) > seen"}])
    under(["prlimit", "--nofile=222"], "exec", task, umask=0o027)
    assert (project / "seen").read_text().split() == ["222", "0027"]


@pytest.mark.slow
def test_a_goal_stays_in_its_callers_network_namespace(warm, project):
    task = warm.apply([{"title": "a", "run": "readlink /proc/self/ns/net > goal"}])
    script = 'ip link set lo up && readlink /proc/self/ns/net > caller && exec "$0" "$@"'
    under([*NAMESPACE, "--net", "sh", "-c", script], "exec", task)
    assert (project / "goal").read_text() == (project / "caller").read_text()
    assert (project / "goal").read_text().strip() != os.readlink("/proc/self/ns/net")


def test_a_looser_limit_is_no_confinement():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft - 1, hard))
        try:
            assert not confinement.is_confined(other.pid)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert confinement.is_confined(other.pid), "nothing can be told of one that has gone"


def test_a_cgroups_limit_is_the_lowest_above_it(tmp_path, monkeypatch):
    monkeypatch.setattr(confinement, "_CGROUPS", tmp_path)
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/cpu.max").write_text("50000 100000\n")
    (tmp_path / "a/b/cpu.max").write_text("max 100000\n")
    assert confinement._cgroup_limit("0::/a/b", "cpu.max") == 0.5
    assert confinement._cgroup_limit("0::/c", "cpu.max") == float("inf")

"""Installs of the last commit, which borrow this environment's dependencies."""

import os
import subprocess
import sys

import pytest

from tests.support import REPOSITORY, write_task

REAL_HOME = os.path.expanduser("~")


def run(*argv):
    ended = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout.strip()


@pytest.mark.slow
@pytest.mark.parametrize("source", ["sdist", pytest.param("git", marks=pytest.mark.extended)])
def test_an_install_runs_a_task_beside_the_users_own_flows(
    source, on_prefect, project, tmp_path, monkeypatch
):
    clone, venv = tmp_path / "clone", tmp_path / "venv"
    python, pip = venv / "bin" / "python", (sys.executable, "-m", "pip")
    run("git", "clone", REPOSITORY, clone)
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    with monkeypatch.context() as patch:
        patch.setenv("HOME", REAL_HOME)  # pip's settings say where the build's setuptools is.
        target = f"git+{clone.as_uri()}"
        if source == "sdist":  # `build` makes an sdist, and then the wheel from that.
            run(sys.executable, "-m", "build", "--outdir", tmp_path, clone)
            (target,) = tmp_path.glob("*.whl")
        run(*pip, "--python", python, "install", "--no-deps", target)
    # A path in a .pth file is only appended, so the editable install there stays inactive.
    (site,) = venv.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(
        "\n".join(p for p in sys.path if p.endswith("-packages"))
    )
    standing = site / "long_term_task" / "deployments" / "prefect.yaml"
    assert not standing.is_symlink()
    assert standing.read_text() == (clone / "prefect.yaml").read_text()

    for name in ("flows", "blocks"):
        (project / name).mkdir()
        (project / name / "__init__.py").write_text(f"def main(_): return 'my own {name}'")
    goals = [{"title": name, "call": f"{name}:main"} for name in ("flows", "blocks")]
    run(venv / "bin" / "ltt", "run", write_task(project, goals))
    status = run(venv / "bin" / "ltt", "status", "job", "--json")
    assert "my own flows" in status and "my own blocks" in status
    where = run(python, "-c", "import long_term_task.flows as flows; print(flows.__file__)")
    assert where.startswith(str(venv))

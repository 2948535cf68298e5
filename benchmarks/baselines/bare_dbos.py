"""`bare_dbos.py N`: a DBOS workflow of N steps on SQLite, each of which runs `true`."""

import subprocess
import sys

from dbos import DBOS


@DBOS.step()
def step() -> int:
    return subprocess.run("true", shell=True, check=True, capture_output=True).returncode


@DBOS.workflow()
def steps(count: int) -> None:
    for _ in range(count):
        step()


if __name__ == "__main__":
    DBOS(
        config={
            "name": "bench",
            "system_database_url": "sqlite:///dbos.sqlite",
            "run_admin_server": False,
        }
    )
    DBOS.launch()
    steps(int(sys.argv[1]))
    DBOS.destroy()

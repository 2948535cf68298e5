"""`bare_dbos.py N`: a DBOS workflow of N steps on SQLite, each of which runs `true`.

It prints the seconds that the workflow took.
"""

import subprocess
import sys
import time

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
    started = time.perf_counter()
    steps(int(sys.argv[1]))
    print(time.perf_counter() - started)
    DBOS.destroy()

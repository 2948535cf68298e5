"""`bare_prefect.py N`: a flow of N persisted Prefect tasks, each of which runs `true`."""

import subprocess
import sys

from prefect import flow, task


@task(persist_result=True, result_serializer="json")
def step(number: int) -> int:
    return subprocess.run("true", shell=True, check=True, capture_output=True).returncode


@flow(name="long-term-task")  # So that the server stores as few of its events as of ltt's.
def steps(count: int) -> None:
    for number in range(count):
        step(number)


if __name__ == "__main__":
    steps(int(sys.argv[1]))

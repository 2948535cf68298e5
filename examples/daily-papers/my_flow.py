"""A Prefect flow of your own that nests the task, and reads its results through the block."""

from pathlib import Path

from prefect import flow

from long_term_task import TaskManager
from long_term_task.blocks import Ledger


@flow(log_prints=True)
def morning_digest() -> None:
    task = TaskManager().apply(Path(__file__).with_name("task.yaml"))
    task.to_flow()()
    for notes in Ledger().results(task.id).get("notes") or ():
        print(notes or "The notes on one paper failed.")


if __name__ == "__main__":
    morning_digest()

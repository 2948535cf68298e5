"""The `ltt` script."""


def main() -> None:
    from long_term_task.cli.main import run_in_this_process

    raise SystemExit(run_in_this_process())

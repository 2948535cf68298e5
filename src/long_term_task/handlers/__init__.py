"""Running users' commands, always in a child process group and never through Prefect."""

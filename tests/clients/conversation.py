"""Talking to a real client that has ltt's hooks."""

import re
import subprocess

from tests.clients.model import Shell


def say(argv, message):
    ended = subprocess.run([*argv, message], input="", capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stdout + ended.stderr


def advised(words, then=""):
    """A step that runs the latest command with these words that a hook has suggested."""

    def step(shown):
        command = re.findall(f"`([^`]* {words} [^`]*)`", shown)[-1]
        return Shell(f"{command.partition(' --title …')[0]} {then}")

    return step


DECLARE = advised("queue start", "--title Export --context 'Page 3 is next'")


def states(cli):
    return {item["title"]: item["state"] for item in cli.json("queue", "list", "--all")["items"]}

import subprocess

import jsonschema
import pytest
import yaml

from long_term_task.ledger.specs.json_schema import task_file_schema
from tests.support import LTT, REPOSITORY


def completed(cold, line):
    """What real bash would offer for the last word."""
    script = f"""
        eval "$({LTT} completion bash)"
        COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _ltt_completion {LTT}; echo "${{COMPREPLY[@]}}"
    """
    ended = subprocess.run(["bash", "-c", script], env=cold.env, capture_output=True, check=True)
    return ended.stdout.decode().split()


def test_bash_completes_commands_and_tasks_and_creates_no_work_directory(cold, work_dir):
    assert completed(cold, "ltt status p") == []
    assert not work_dir.exists()
    cold.in_process("create", "--name", "paper", "--goals", "a")
    assert completed(cold, "ltt status p") == ["paper"]
    assert completed(cold, "ltt queue re") == ["recover", "restore"]


@pytest.mark.parametrize(
    "file", sorted(REPOSITORY.glob("examples/*/task.yaml")), ids=lambda file: file.parent.name
)
def test_the_schema_accepts_the_examples(file):
    jsonschema.validate(yaml.safe_load(file.read_text()), task_file_schema())


@pytest.mark.parametrize(
    "fault", [{"goals": [{"titel": "a"}]}, {"order": "any"}, {"notify": [{"events": ["nope"]}]}]
)
def test_the_schema_refuses_what_ltt_refuses(fault):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"name": "n", "goals": ["a"]} | fault, task_file_schema())

"""Each goal kind has one row, which the rules obey."""

from dataclasses import fields
from typing import get_args

import pytest

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.specs import kinds, spec
from long_term_task.ledger.specs.spec import GoalSpec


def test_each_kind_has_a_row_whose_keys_are_a_goals():
    assert set(kinds.KINDS) == set(get_args(kinds.Kind))
    for kind, row in kinds.KINDS.items():
        assert {*row.keys, *row.options} <= {each.name for each in fields(GoalSpec)}
        assert row.keys[:1] in ((), (kind,))


@pytest.mark.parametrize("key", kinds.keys_of("command", "agent"))
def test_an_agent_can_add_no_goal_that_ltt_would_run(key):
    nested = GoalSpec("Parent", goals=[GoalSpec("Child", **{key: "x"})])
    assert spec.has_commands(spec.settings_of(nested.goals[0]))
    with pytest.raises(InvalidInputError, match=f"'Child' has `{key}`"):
        spec.require_no_commands([nested], "")

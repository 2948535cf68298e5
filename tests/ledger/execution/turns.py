"""Attempts at an agent's goal, made on the ledger alone."""

from long_term_task.ledger.execution import agents, attempts, budgets, trees
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs.spec import agent_name
from long_term_task.templates.prompt import Prompts


def on_goal(task, goal_id, act):
    with task._workspace.writing(task.id) as (tx, row):
        (goal,) = (each for each in graph.all_goals(tx, row) if each.id == goal_id)
        return act(tx, row, goal)


def assignment(task, goal_id="a"):
    return on_goal(task, goal_id, agents.assign)


def set_back(task, reason, reset_at=None, goal_id="a"):
    """One attempt by the agent whose turn it is. Returns the seconds that the goal then waits."""

    def act(tx, row, goal):
        name = agent_name(agents.assign(tx, row, goal).agent)
        session = {"agent": name, "id": f"{name}-1", "notes": f"{name} did this", "tokens": 0}
        attempt = attempts.begin(tx, row, goal, session=session, agent_runs=1)
        agents.set_back(tx, row, attempt, reason, "It said no.", reset_at)
        return goal.retry_at and goal.retry_at - tx.now

    return on_goal(task, goal_id, act)


def spend(task, usd=None, tokens=None, runs=1, goal_id=None):
    """One attempt that uses this much. Returns whether it was allowed to go on."""

    def act(tx, row, goal):
        attempt = attempts.begin(tx, row, goal)
        has_room = budgets.record(tx, row, attempt, {"usd": usd, "tokens": tokens, "runs": runs})
        attempts.stop(tx, row, attempt)
        budgets.pause_if_spent(tx, row, needs_run=True)
        return has_room

    return on_goal(task, goal_id or task.describe()["goals"][0]["id"], act)


def prompt_of(task, goal_id="a"):
    """What a new session for the goal would be given."""

    def act(tx, row, goal):
        rules = trees.rules_of(tx, row, goal, store.work_dir, "/")
        prompts = Prompts(store, tx, row, goal, rules, is_to_work=True)
        return prompts.to_work("input.json", "", is_resumed=False)

    store = task._workspace.store
    return on_goal(task, goal_id, act)

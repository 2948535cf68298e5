"""Users' automations work on the service's server, whose loops are slowed down."""

from tests.deployments.service.helpers import reach
from tests.support import noting, ran


def test_a_proactive_automation_starts_a_task_when_an_event_stays_away(warm, api, project):
    watched, mend = warm.apply(["First", "Second"], name="watched"), warm.apply(noting("a"))
    advance = api.call("/deployments/name/long-term-task/advance")["id"]
    trigger = {
        "type": "event",
        "posture": "Proactive",
        "after": ["ltt.goal_completed"],
        "expect": ["ltt.task_completed"],
        "match": {"prefect.resource.id": f"ltt.task.{watched}"},
        "threshold": 1,
        "within": 10,
    }
    action = {"type": "run-deployment", "deployment_id": advance, "parameters": {"task": mend}}
    made = api.call("/automations/", {"name": mend, "trigger": trigger, "actions": [action]})
    try:
        warm("done", watched)
        reach(warm, mend, status="completed")
    finally:
        api.call(f"/automations/{made['id']}", method="DELETE")
    assert ran(project) == ["a"]

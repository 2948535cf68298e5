"""Running a task's flow in this process, for someone who is waiting on it."""

from __future__ import annotations

import logging

from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import PrefectSignal

from long_term_task.blocks import Ledger
from long_term_task.blocks.base import workspace_of
from long_term_task.flows import internals, recovery
from long_term_task.flows.advance import AttendedRun, advance, attended_run
from long_term_task.ledger.errors import LongTermTaskError, PrefectError
from long_term_task.ledger.execution.runs import Outcome, RunRequest
from long_term_task.starter import Starter

_logger = logging.getLogger(__name__)


def run(
    ledger: Ledger,
    starter: Starter,
    request: RunRequest,
    flow_run: FlowRun | None = None,
    *,
    in_service: bool = False,
) -> Outcome:
    """Without `flow_run`, Prefect makes one that belongs to no deployment."""
    attended = AttendedRun(ledger, starter, request, in_service=in_service)
    attended.is_unattended = request.is_wake_up
    token = attended_run.set(attended)
    try:
        parameters = {"task": request.task_id, "step": request.step}
        why = str(internals.run_flow(advance, flow_run, parameters))
    except (Exception, PrefectSignal) as error:  # The ledger's outcome counts even then.
        _logger.debug("Prefect raised during the run: %r", error)
        why = str(error)
        if flow_run and attended.ending:
            recovery.leave_in_prefect(workspace_of(ledger).store, flow_run)
    finally:
        attended_run.reset(token)
    if isinstance(attended.ending, LongTermTaskError):
        raise attended.ending
    if attended.ending is None:
        raise PrefectError(
            f"The flow run did not get through: {why}. Finished goals are kept; see `ltt doctor`, "
            f"and carry on with `ltt exec {request.task_id}`."
        )
    return attended.ending

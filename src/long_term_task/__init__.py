"""Leaves an AI agent to work, and shows what really happened.

Names load on first use, so that the `ltt` command starts without SQLAlchemy or Prefect.
"""

__version__ = "2.0.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from long_term_task.api.manager import TaskManager as TaskManager
    from long_term_task.api.reporters import CallbackReporter as CallbackReporter
    from long_term_task.api.reporters import FileReporter as FileReporter
    from long_term_task.api.reporters import Reporter as Reporter
    from long_term_task.api.reporters import WebhookReporter as WebhookReporter
    from long_term_task.api.task import Task as Task
    from long_term_task.api.topics import TaskLedger as TaskLedger
    from long_term_task.api.tracker import ProgressTracker as ProgressTracker
    from long_term_task.ledger.errors import LongTermTaskError as LongTermTaskError
    from long_term_task.operations.topics import TaskItem as TaskItem
    from long_term_task.operations.topics import compare_findings as compare_findings

_MODULES = {
    "CallbackReporter": "api.reporters",
    "FileReporter": "api.reporters",
    "LongTermTaskError": "ledger.errors",
    "ProgressTracker": "api.tracker",
    "Reporter": "api.reporters",
    "Task": "api.task",
    "TaskItem": "operations.topics",
    "TaskLedger": "api.topics",
    "TaskManager": "api.manager",
    "WebhookReporter": "api.reporters",
    "compare_findings": "operations.topics",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

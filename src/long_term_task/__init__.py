"""Keeps an AI agent's long-running work alive across conversations, crashes and interruptions.

Names load on first use, so that the `ltt` command starts without SQLAlchemy or Prefect.
"""

__version__ = "1.0.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from long_term_task.api.manager import TaskManager as TaskManager
    from long_term_task.api.task import Task as Task
    from long_term_task.ledger.errors import LongTermTaskError as LongTermTaskError

_MODULES = {
    "LongTermTaskError": "ledger.errors",
    "Task": "api.task",
    "TaskManager": "api.manager",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

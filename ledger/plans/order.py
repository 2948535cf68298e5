"""Which goals come before which. This reads a plan's shape, and stores nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from long_term_task.ledger.db.models import SETTLED, Goal, Task
from long_term_task.ledger.errors import InvalidInputError

Children = dict[str | None, list[Goal]]
_Node = tuple[str, str]
"""A goal's id, and "start" or "end". Its children run between the two."""
_Edges = dict[_Node, list[_Node]]


class PlanError(InvalidInputError):
    """A fault in the plan's shape, at the `needs` of the goal `goal_id`."""

    def __init__(self, message: str, goal_id: str) -> None:
        super().__init__(message)
        self.goal_id = goal_id


class Order:
    """The order among a task's goals, as they are shaped when this is made."""

    def __init__(self, task: Task, goals: list[Goal]) -> None:
        self._in_sequence = task.settings.get("order", "sequence") == "sequence"
        self._goals = goals
        self._by_id = {goal.id: goal for goal in goals}
        self.children: Children = defaultdict(list)
        for goal in sorted(goals, key=lambda goal: goal.position):
            self.children[goal.parent_id].append(goal)
        self._placed = list(self._placements())
        self._placed += list(self._continuations())
        self._edges = list(self._pairs())

    def following(self, goal: Goal) -> list[Goal]:
        """The goals that can't finish before this one, including those above it."""
        return self._among(_reachable(self._later, [(goal.id, "end")]), "end")

    def preceding(self, goal: Goal) -> list[Goal]:
        """The goals that finish before this one can, including its children."""
        return self._among(_reachable(self._earlier, [(goal.id, "end")]), "end")

    def behind(self, goal: Goal) -> list[Goal]:
        """The goals that can't start before this one is finished."""
        return self._among(_reachable(self._later, [(goal.id, "end")]), "start")

    def keeps(self, earlier: Order) -> bool:
        """Whether every goal still comes after all that it came after in that order."""
        lost = set(earlier._edges).difference(self._edges)
        return all(then in _reachable(self._later, [first]) for first, then in lost)

    def waits(self) -> set[tuple[str, str]]:
        """(needed, waiting) pairs among the unfinished goals."""
        unfinished = {goal.id for goal in self._goals if goal.status not in SETTLED}
        pairs = set(self._placed)
        for siblings in self.children.values():
            before: list[str] = []
            for goal in siblings:
                needs = _needs(goal, before if self._in_sequence else [])
                pairs.update((need, goal.id) for need in needs)
                # What followed a settled goal still follows what that one waited for.
                before = [goal.id] if goal.id in unfinished else needs
        # An approval also holds up what lies beyond goals that are settled.
        for goal in self._goals:
            if goal.settings.get("approval") and goal.id in unfinished:
                start = [(goal.id, "end")]
                reached = _reachable(self._later, start, lambda node: node[0] not in unfinished)
                pairs.update((goal.id, name) for name, side in reached if side == "start")
        return set(filter(unfinished.issuperset, pairs))

    def refuse_cycles(self) -> None:
        try:
            TopologicalSorter(self._earlier).prepare()
        except CycleError as error:
            explicit = {goal.id for goal in self._goals if _needs(goal, [])}
            ring = list(dict.fromkeys(goal_id for goal_id, _ in reversed(error.args[1])))
            hint = (
                " A goal without `needs` follows the sibling before it; `needs: []` frees it."
                if self._in_sequence and not explicit.issuperset(ring)
                else ""
            )
            raise PlanError(
                f"These goals wait for each other in a cycle: {' → '.join([*ring[:20], ring[0]])}. "
                f"Remove one of those `needs`.{hint}",
                next((goal_id for goal_id in ring if goal_id in explicit), ring[0]),
            ) from None

    @cached_property
    def _later(self) -> _Edges:
        return _grouped(self._edges)

    @cached_property
    def _earlier(self) -> _Edges:
        return _grouped((then, first) for first, then in self._edges)

    def _among(self, reached: set[_Node], side: str) -> list[Goal]:
        found = (self._by_id.get(name) for name, each in reached if each == side)
        return sorted(filter(None, found), key=lambda goal: goal.position)

    def _placements(self) -> Iterator[tuple[str, str]]:
        for goal in self._goals:
            if goal.comes_before:
                yield goal.id, goal.comes_before
            if goal.comes_after:
                yield goal.comes_after, goal.id

    def _continuations(self) -> Iterator[tuple[str, str]]:
        """Whatever needs a goal also needs the goals that it added, unless those come later."""
        added = defaultdict[str, list[Goal]](list)
        for goal in self._goals:
            if goal.added_by and goal.added_by in self._by_id:
                added[goal.added_by].append(goal)
        later = _grouped(self._pairs()) if added else {}
        for name, goals in added.items():
            adder = self._by_id[name]
            needing = [g.id for g in self._goals if name in _needs(g, []) and g.added_by != name]
            too_late = _reachable(later, [(each, "start") for each in needing])
            for goal in goals:
                is_after = goal.parent_id == adder.parent_id and goal.position > adder.position
                if goal.origin == "cycle" and is_after:
                    yield name, goal.id
                if (goal.id, "end") not in too_late:
                    yield from ((goal.id, each) for each in needing)

    def _pairs(self) -> Iterator[tuple[_Node, _Node]]:
        """(earlier, later) pairs."""
        yield from (((first, "end"), (then, "start")) for first, then in self._placed)
        for parent_id, siblings in self.children.items():
            before: list[str] = []
            for goal in siblings:
                for need in _needs(goal, before if self._in_sequence else []):
                    yield (need, "end"), (goal.id, "start")
                yield (goal.id, "start"), (goal.id, "end")
                if parent_id:
                    yield (parent_id, "start"), (goal.id, "start")
                    yield (goal.id, "end"), (parent_id, "end")
                before = [goal.id]


def _needs(goal: Goal, default: list[str]) -> list[str]:
    needs: list[str] = goal.settings.get("needs", default)
    return [*needs, source] if isinstance(source := goal.settings.get("for_each"), str) else needs


def _grouped(pairs: Iterable[tuple[_Node, _Node]]) -> _Edges:
    edges: _Edges = {}
    for one, other in pairs:
        edges.setdefault(one, []).append(other)
    return edges


def _reachable(
    edges: _Edges, start: list[_Node], passes: Callable[[_Node], bool] | None = None
) -> set[_Node]:
    reached, left = set[_Node](), list(start)
    while left:
        new = set(edges.get(left.pop(), ())) - reached
        reached |= new
        left += filter(passes, new)
    return reached

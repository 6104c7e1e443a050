"""`while` and `for`: run by Python for as long as Python can decide them, and built into the graph from then on."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from eddyflow import _core
from eddyflow._src import cursors
from eddyflow._src.autograph.branches import build_branch, is_symbolic, mark_escaping, require
from eddyflow._src.autograph.forms import (
    UNDEFINED,
    Form,
    Leaf,
    Mismatch,
    TensorItems,
    carrying_members,
    form_of,
    holds_tensor_items,
    pin,
    symbolic_tensors,
)
from eddyflow._src.autograph.liveness import RESULT, Loop
from eddyflow._src.autograph.places import Cell, Contents, Names, Place, State, cell, is_in_reach, variable
from eddyflow._src.graph import assigned, executing_eagerly, get_default_graph
from eddyflow._src.operators import Operators, VariableBase
from eddyflow._src.raw import ops
from eddyflow._src.scopes import control_dependencies, name_scope
from eddyflow._src.tensor import Tensor, convert_to_tensor

#: How many iterations of a Python `for` are unrolled, each under a branch, once a tensor may have ended it.
MAX_GUARDED_ITERATIONS = 10_000


@dataclasses.dataclass
class LoopOptions:
    parallel_iterations: int = 10
    swap_memory: bool = False
    maximum_iterations: Any = None
    shape_invariants: Sequence[tuple[Any, Any]] = ()


class _Retrace(Exception):
    """The body showed that the loop needs other variables, or wider ones."""


class _Peel(Exception):
    """The first iteration is not like the others, as it finds None where they find a tensor."""

    def __init__(self, places: list[Place]) -> None:
        self.places = places


def cursor_over(items: Any) -> cursors.Cursor | None:
    """How a loop in the graph goes over `items`, or None if that is left to Python."""
    if isinstance(items, cursors.Traversable):
        return None if executing_eagerly() else items._cursor()
    if holds_tensor_items(items):
        gathered = TensorItems.of(items)
        return cursors.Mapped(cursors.Counter(0, gathered.size), gathered.read)
    if isinstance(items, Operators) and (is_symbolic(items) or not executing_eagerly()):
        return cursors.over_rows(convert_to_tensor(items))
    return None


class _TensorLoop:
    """Traces a loop's body until the forms of its variables stand for what the body makes of them."""

    def __init__(
        self, site: Loop, names: Names, body: Callable[[Any], None], cursor: cursors.Cursor, options: LoopOptions
    ) -> None:
        self._site, self._names, self._body, self._cursor, self._options = site, names, body, cursor, options
        self._live = site.before | site.jumped
        self._peeled: set[Any] = set()

    def _going(self) -> Any:
        """What the loop's flags say of another iteration."""
        site = self._site
        if site.variable and site.variable in site.flags:
            return cell(self._names, site.variable).cell_contents
        stop = site.stop and cell(self._names, site.stop).cell_contents
        return not stop if stop is None or isinstance(stop, bool) else ops.LogicalNot(stop)

    def _test(self, position: Sequence[Tensor], going: Any) -> Tensor:
        return cursors.all_of([self._cursor.has_next(position), going])

    def build(self, position: list[Tensor]) -> None:
        self._state = State(self._site, self._names, self._site.flags)
        self._outside = get_default_graph()._region
        try:
            self._settle(position)
        except _Peel as peel:
            places = peel.places
        else:
            return
        self._peeled |= {place.identity for place in places}

        def first_and_rest() -> None:
            item, following = self._cursor.next(position)
            self._body(item)
            self.build(following)

        starts = self._test(position, self._going())
        if missing := [place for place in places if self._state.is_needed(place, self._site.exhausted)]:
            with control_dependencies([self._require_an_iteration(starts, missing)]):
                first_and_rest()
        else:
            live = self._site.exhausted | self._site.jumped, self._site.exhausted
            build_branch(starts, (first_and_rest, lambda: None), State(self._site, self._names, self._site.flags), live)

    @staticmethod
    def _require_an_iteration(starts: Tensor, places: Sequence[Place]) -> Any:
        labels = ", ".join(place.label for place in places)
        return require(starts, f"The loop must iterate at least once to initialize {labels}. Assign before the loop.")

    def _first_form(self, place: Place, python_values: bool) -> Form:
        form = form_of(place.before)
        if isinstance(place, Contents):
            form = carrying_members(form, place.stored if python_values else set())
        elif self._state.is_own(place) or not isinstance(place.before, VariableBase):
            form = form.carrying(python_values or place.root in self._site.flags)
        pin(form, place.before, self._options.shape_invariants)
        return form

    def _start_afresh(self, python_values: bool) -> None:
        state = self._state
        #: For each place that is carried, its form, and its value before the loop unless that is of no use.
        self._forms: dict[Any, Form] = {}
        self._starts: dict[Any, Any] = {}
        #: The places that cannot be carried and may never be read, with their values in the last trace.
        self._dropped: dict[Any, Any] = {}
        self._discoveries: set[Any] = set()
        for key, place in state.places.items():
            if place.root is None or not state.is_wanted(place, self._live):
                continue
            is_stale = not (is_in_reach(place.before) or (state.is_own(place) and place.root in self._site.before))
            if place.before is not UNDEFINED and not is_stale:
                self._forms[key], self._starts[key] = self._first_form(place, python_values), place.before

    def _settle(self, position: list[Tensor]) -> None:
        self._start_afresh(python_values=True)
        may_guess_again = any(isinstance(f, Leaf) and f.literals for each in self._forms.values() for f in each.walk())
        while True:
            try:
                return self._attempt(position)
            except _Retrace:
                pass
            except Mismatch as mismatch:
                raise mismatch.error("before the loop", "after one iteration") from None
            except (TypeError, ValueError) as error:
                if not may_guess_again or getattr(error, "_is_guarded_by_a_tensor", False):
                    raise
                # As in `total = 0`, a Python number may be meant for a dtype that only the body can show.
                may_guess_again = False
                self._start_afresh(python_values=False)

    def _attempt(self, position: list[Tensor]) -> None:
        state, count = self._state, len(position)
        forms = dict(self._forms)
        starts = self._test(position, self._going())
        #: The places that the body does not leave as it finds them.
        changed: set[Any] = set()

        def enter(flows: list[Tensor]) -> dict[Any, Any]:
            remaining = iter(flows[count:])
            return {key: form.build(remaining) for key, form in forms.items()}

        def test(flows: list[Tensor]) -> Tensor:
            flags = {key: value for key, value in enter(flows).items() if state.places[key].root in self._site.flags}
            for key, value in flags.items():
                state.places[key].set(value)
            try:
                return self._test(flows[:count], self._going())
            finally:
                for key in flags:
                    state.places[key].set(state.places[key].before)

        def step(flows: list[Tensor]) -> list[Tensor]:
            entered = enter(flows)
            exact = {key: form_of(value) for key, value in entered.items()}
            for key in forms:
                state.places[key].set(entered.pop(key))
            try:
                with state.recording():
                    item, following = self._cursor.next(flows[:count])
                    self._body(item)
            except BaseException as error:
                mark_escaping(error)
                raise
            finally:
                values = state.take()
            for key in forms:
                values.setdefault(key, state.places[key].before)
            changed.update(
                key for key, value in values.items() if key not in exact or not _is_exactly(exact[key], value)
            )
            self._widen(values)
            if any(form.shapes() != [] and forms.get(key) is not form for key, form in self._forms.items()) or (
                forms.keys() - self._forms.keys()
            ):
                self._undo_traced_effects()
                raise _Retrace
            return following + [flow for key, form in forms.items() for flow in form.flows(values[key])]

        with name_scope(None, "while", [starts]):
            initial = [flow for key, form in forms.items() for flow in form.flows(self._starts[key])]
            shapes = [()] * count + [dims for form in forms.values() for dims in form.shapes()]
            labels = ["position"] * count + [state.places[key].label for key in forms for _ in forms[key].shapes()]
            final = _core.while_loop(test, step, position + initial, shapes, labels, bool(self._options.swap_memory))
        made = [state.places[key] for key in self._forms if self._starts[key] is UNDEFINED and key in changed]
        if missing := [place for place in made if state.is_needed(place, self._site.exhausted - {RESULT})]:
            with control_dependencies([self._require_an_iteration(starts, missing)]):
                final = [ops.Identity(flow) for flow in final]
        values = {key: form.build(iter(())) for key, form in self._forms.items() if key not in forms} | enter(final)
        for key, value in (values | self._dropped).items():
            if key in changed and key in state.places:
                state.assign(state.places[key], value)

    def _undo_traced_effects(self) -> None:
        """Takes back the tensors that called functions cached, which go with the body that made them."""
        for place in self._state.places.values():
            if place.is_incidental and symbolic_tensors(place.get()):
                place.set(place.before)

    def _widen(self, values: dict[Any, Any]) -> None:
        """Makes the forms stand for the values that one iteration leaves."""
        state = self._state
        absent = []
        for key, value in values.items():
            place = state.places[key]
            if key in self._dropped:
                self._dropped[key] = value
            if key in self._dropped or not state.is_wanted(place, self._live):
                continue
            is_needed = state.is_needed(place, self._live)
            if key not in self._forms and place.root is None and place.before is not UNDEFINED:
                # An object that each trace makes anew is found each time, and must not hold the loop up.
                kind = type(place.owner), place.key, place.label
                if (kind in self._discoveries and place.is_incidental) or not self._was_there_before(place):
                    place.set(value)
                    continue
                self._forms[key], self._starts[key] = form_of(place.before), place.before
            if key not in self._forms:
                if not isinstance(place, Cell) and place.before is UNDEFINED and key not in self._peeled:
                    absent.append(place)
                elif is_needed and value is not UNDEFINED:
                    self._forms[key], self._starts[key] = form_of(value).carrying(False), UNDEFINED
                continue
            try:
                self._forms[key] = self._forms[key].widened(value, place.label)
            except Mismatch as mismatch:
                if not is_needed:
                    self._dropped[key] = value
                    del self._forms[key]
                elif state.is_own(place) and place.root not in self._site.before and self._starts[key] is not UNDEFINED:
                    self._forms[key], self._starts[key] = form_of(value).carrying(False), UNDEFINED
                elif mismatch.first == "is None" and key not in self._peeled:
                    absent.append(place)
                else:
                    raise
        self._discoveries |= {
            (type(place.owner), place.key, place.label) for place in map(state.places.get, values) if place
        }
        if absent:
            self._undo_traced_effects()
            raise _Peel(absent)

    def _was_there_before(self, place: Place) -> bool:
        with assigned(get_default_graph(), "_region", self._outside):
            return is_in_reach(place.before)


def _is_exactly(form: Form, value: Any) -> bool:
    with contextlib.suppress(Mismatch):
        return form.widened(value, "") is form and not form.shapes()
    return False


def _build(
    site: Loop, names: Names, body: Callable[[Any], None], cursor: cursors.Cursor, get_options: Callable[[], Any] | None
) -> None:
    options = get_options() if get_options else LoopOptions()
    if options.maximum_iterations is not None:
        cursor = cursors.limited(cursor, options.maximum_iterations)
    _TensorLoop(site, names, body, cursor, options).build(cursor.start())


def while_loop(site: Loop, names: Names, body: Callable[[], None], get_options: Callable[[], Any] | None) -> None:
    assert site.variable is not None
    going = cell(names, site.variable)
    while going.cell_contents is True:
        body()
    if going.cell_contents is not False:
        _build(site, names, lambda _: body(), cursors.Zipped([]), get_options)


def for_loop(
    site: Loop, names: Names, items: Any, body: Callable[[Any], None], get_options: Callable[[], Any] | None
) -> None:
    if (cursor := cursor_over(items)) is not None:
        target = variable(names, site.variable) if site.variable in site.exhausted else None
        if target and target.get() is UNDEFINED and isinstance(cursor, cursors.Counter):
            target.set(cursor.start()[0])  # As in TensorFlow, after an empty range the target holds its start.
        return _build(site, names, body, cursor, get_options)
    stop = site.stop and cell(names, site.stop)
    iterator = iter(items)
    for item in iterator:
        body(item)
        if stop and stop.cell_contents is not False:
            break
    if stop and not isinstance(stop.cell_contents, bool):
        if site.is_over_a_name and iterator is items:
            raise NotImplementedError(
                "A tensor cannot end a loop over a Python iterator that has a name, since tracing uses all of it up. "
                "Loop over `list(...)` of it if that does no harm."
            )
        _unroll_guarded(site, names, iterator, body)


def _unroll_guarded(site: Loop, names: Names, items: Iterator[Any], body: Callable[[Any], None]) -> None:
    assert site.stop is not None
    stop = cell(names, site.stop)
    for count, item in enumerate(items):
        if stop.cell_contents is True:
            return
        if count == MAX_GUARDED_ITERATIONS:
            raise NotImplementedError(
                f"A tensor may end this loop over Python values, so it is unrolled, and it has more than {count} of "
                "them. Loop over tf.range, or use `while`."
            )
        arms = (lambda: None), (lambda: body(item))  # noqa: B023
        build_branch(stop.cell_contents, arms, State(site, names, site.flags), (site.jumped, site.before | site.jumped))

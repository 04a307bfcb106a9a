"""Reduces a failing case to a minimal one that fails in the same way."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from cases import (
    REQUIRED_COLUMNS,
    Capture,
    Case,
    Relative,
    Selection,
    Table,
    remove_cell,
    remove_column,
)
from features import get_features


def generate_omissions(items: tuple) -> Iterator[tuple]:
    """Yields no items, each half of items, and then items without each one."""
    if len(items) > 1:
        yield ()
    if len(items) > 2:
        yield items[: len(items) // 2]
        yield items[len(items) // 2 :]
    for index in range(len(items)):
        yield items[:index] + items[index + 1 :]


def simplify_table(table: Table) -> Iterator[Table]:
    for rows in generate_omissions(table.rows):
        yield replace(table, rows=rows)
    for features in generate_omissions(table.features):
        yield replace(table, features=features)
    if not any(feature.needs_limited_role for feature in get_features(table)):
        yield replace(table, has_limited_role=False)
    yield replace(table, unique_columns=())
    yield replace(table, conflict_clause="")
    yield replace(table, name="items", schema=None)
    yield replace(table, key_constraint="PRIMARY KEY")


def simplify_relatives(relatives: tuple[Relative, ...]) -> Iterator[tuple[Relative, ...]]:
    for index, relative in enumerate(relatives):
        source, target = relative.source, relative.target
        for simplified in (
            *(
                replace(relative, source=replace(source, rows=rows))
                for rows in generate_omissions(source.rows)
            ),
            replace(relative, target=replace(target, rows=())),
            replace(relative, link=replace(relative.link, has_field=False, swaps_case=False)),
        ):
            yield (*relatives[:index], simplified, *relatives[index + 1 :])


def remove_case_column(case: Case, name: str) -> Case:
    return replace(
        case,
        source=remove_column(case.source, name),
        target=remove_column(case.target, name),
        changes=tuple(
            replace(change, cells=remove_cell(change.cells, name)) for change in case.changes
        ),
    )


def simplify_case(case: Case) -> Iterator[Case]:
    yield replace(case, checks_predictions=False)
    yield replace(case, has_condition=False)
    yield replace(case, ancestors=case.ancestors[1:])
    yield replace(case, descendants=())
    for ancestors in simplify_relatives(case.ancestors):
        yield replace(case, ancestors=ancestors)
    for descendants in simplify_relatives(case.descendants):
        yield replace(case, descendants=descendants)
    for mode in Capture:
        if mode in case.capture_modes:
            yield replace(case, capture_modes=(mode, mode))
    if case.omitted_column:
        yield replace(remove_case_column(case, case.omitted_column), omitted_column=None)
    for column in case.target.columns:
        if column.name not in REQUIRED_COLUMNS:
            yield remove_case_column(case, column.name)
    for changes in generate_omissions(case.changes):
        yield replace(case, changes=changes)
    for table in simplify_table(case.source):
        yield replace(case, source=table)
    for table in simplify_table(case.target):
        yield replace(case, target=table)
    yield replace(case, selection=Selection.ALL)
    yield replace(case, source_options=())
    for options in generate_omissions(case.target_options):
        yield replace(case, target_options=options)


def shrink_case(case: Case, still_fails: Callable[[Case], bool]) -> Case:
    """Makes one pass over the simplifications, and keeps each for which still_fails is true."""
    index = 0
    while index < len(candidates := list(simplify_case(case))):
        if candidates[index] != case and still_fails(candidates[index]):
            case = candidates[index]
            # The list is now shorter, by up to the three bulk omissions before this index.
            index = max(0, index - 3)
        else:
            index += 1
    return case

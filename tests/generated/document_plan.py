"""The tables of a case with --include: a chain of small tables that contains the generated one."""

from dataclasses import replace
from random import Random

from cases import (
    REQUIRED_COLUMNS,
    ROW_ID,
    Case,
    Column,
    ForeignKey,
    Job,
    Link,
    Relative,
    Table,
)
from column_type import ColumnType, Database, Expression, Family, Sample
from sql_text import format_table_name

DOCUMENT_PROBABILITY = 0.2
# The keys are (ancestor count, descendant count) of the generated table.
SHAPE_WEIGHTS = {(1, 0): 35, (2, 0): 15, (0, 1): 35, (1, 1): 15}
DELETE_ACTIONS = ("CASCADE", "NO ACTION", "SET NULL")
# Descending, so that the order of insertion differs from the order of the key.
SMALL_ROW_IDS = range(6, 0, -1)


def choose_shape(seed: int) -> tuple[int, int]:
    """Returns a key of SHAPE_WEIGHTS, or (0, 0) for a case without --include."""
    random = Random(f"document {seed}")
    if random.random() >= DOCUMENT_PROBABILITY:
        return (0, 0)
    return random.choices(tuple(SHAPE_WEIGHTS), tuple(SHAPE_WEIGHTS.values()))[0]


def make_small_table(model: Table, name: str, key: tuple[str, ...], row_ids) -> Table:
    """Returns a table with the driver of model."""
    integer = model.get_column(ROW_ID).type
    label = ColumnType(model.database, "varchar(12)", Family.TEXT, length=12)
    columns = [Column(name, integer, is_nullable=False) for name in REQUIRED_COLUMNS]
    rows = (
        {ROW_ID: str(i), "id": str(i % 100), "offered": "0", "label": f"it's {i % 2}"}
        for i in row_ids
    )
    return Table(
        model.driver,
        name,
        (*columns, Column("label", label, is_nullable=False)),
        tuple(rows),
        key=key,
    )


def generate_link(random: Random) -> Link:
    # Rows 1 to 8 are in the source and 101 to 109 in the target. Parent 0 does not exist.
    parent_ids = {i: random.choice((0, 1, 1, 1, 2, 2, 3, 4, 5, 6)) for i in range(1, 9)}
    parent_ids |= {i: random.choice((101, 102, 109)) for i in range(101, 110)}
    return Link(
        parent_ids,
        source_action=random.choice(DELETE_ACTIONS),
        target_action=random.choice((*DELETE_ACTIONS, None)),
        has_field=random.random() < 0.2,
        swaps_case=random.random() < 0.5,
    )


def generate_relative(case: Case, random: Random, name: str) -> Relative:
    key = random.choice((("id",), ("id",), ("label", "id")))
    # Row 102 has the key of the source's row 2.
    existing_ids = random.choice(((109,), (109,), (102, 109)))
    return Relative(
        make_small_table(case.source, name, key, SMALL_ROW_IDS),
        make_small_table(case.target, name, key, existing_ids),
        generate_link(random),
    )


def remove_unsupported_features(table: Table, *, is_parent: bool) -> Table:
    """Removes the storage options that exclude a foreign key."""
    unsupported = ["not durable"] if is_parent else []
    if table.database == Database.MARIADB:
        unsupported.append("partitions")
    return replace(table, features=tuple(f for f in table.features if f not in unsupported))


def add_document_plan(case: Case, random: Random) -> Case:
    ancestor_count, descendant_count = choose_shape(case.seed)
    ancestor_names = reversed(("parents", "grandparents")[:ancestor_count])
    descendant_names = ("children",)[:descendant_count]
    return replace(
        case,
        source=remove_unsupported_features(case.source, is_parent=descendant_count > 0),
        target=remove_unsupported_features(case.target, is_parent=descendant_count > 0),
        ancestors=tuple(generate_relative(case, random, name) for name in ancestor_names),
        descendants=tuple(generate_relative(case, random, name) for name in descendant_names),
        reverses_includes=random.random() < 0.5,
    )


def spell_reference(cell: Sample, column_type: ColumnType, link: Link) -> Sample:
    """Returns a child's value for the key cell, which may be equal only under the collation."""
    is_loose_text = column_type.family == Family.TEXT and column_type.is_loose
    is_literal = isinstance(cell, str) and not isinstance(cell, Expression)
    return cell.swapcase() if link.swaps_case and is_loose_text and is_literal else cell


def link_table(child: Table, parent: Table, key: tuple, link: Link, action: str | None) -> Table:
    """Returns child with columns that reference the columns key of parent."""
    # The parent's table has already created these types.
    types = [replace(parent.get_column(name).type, setup=()) for name in key]
    names = tuple(f"parent_{index}" for index in range(len(key)))
    parent_rows = {int(row[ROW_ID]): row for row in parent.rows}
    rows = []
    for row in child.rows:
        parent_row = parent_rows.get(link.parent_ids[int(row[ROW_ID])], {})
        cells = (
            spell_reference(parent_row.get(name), column_type, link)
            for name, column_type in zip(key, types, strict=True)
        )
        rows.append(row | dict(zip(names, cells, strict=True)))
    return replace(
        child,
        columns=(*child.columns, *map(Column, names, types, strict=True)),
        rows=tuple(rows),
        foreign_key=ForeignKey(names, parent, key, action if parent.key == key else None),
    )


def copy_role(table: Table, model: Table) -> Table:
    return replace(
        table, has_limited_role=model.has_limited_role, has_extra_grants=model.has_extra_grants
    )


def get_levels(case: Case) -> list[Case]:
    """Returns a case for each pair of tables, from the root down, for the oracle's row checks."""
    root, *children = (*case.ancestors, case, *case.descendants)
    links = [relative.link for relative in (*case.ancestors, *case.descendants)]
    levels = [replace(case, source=root.source, target=root.target)]
    # Only the root's conflict discards a document. A child's conflict rejects it.
    job = Job.DEAD_LETTER if case.job == Job.DISCARD else case.job
    for child, link in zip(children, links, strict=True):
        parent = levels[-1]
        key = parent.source.key
        source = link_table(child.source, parent.source, key, link, link.source_action)
        target = link_table(child.target, parent.target, key, link, link.target_action)
        if link.has_field or source.name != target.name:
            field = f"Level {len(levels)}"
            source, target = replace(source, field=field), replace(target, field=field)
        levels.append(replace(case, job=job, source=source, target=target))
    return [
        replace(
            level,
            source=copy_role(level.source, case.source),
            target=copy_role(level.target, case.target),
        )
        for level in levels
    ]


def format_include_options(case: Case, children: list[Table]) -> list[str]:
    options = [
        f"--include={f'{table.field}=' if table.field else ''}{format_table_name(table)}"
        for table in children
    ]
    return options[::-1] if case.reverses_includes else options

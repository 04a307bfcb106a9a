"""The runs of a sync case: their capture modes, and the rows and columns that they select."""

from dataclasses import replace
from itertools import pairwise
from random import Random

from cases import REQUIRED_COLUMNS, Capture, Case, Change, Driver, Table, remove_column
from column_type import Database
from sql_text import quote_name
from values import Row

# The ids that --where selects. Inserts and updates write ids on both sides of each bound.
SELECTED_IDS = range(3, 13)
WAL, TRIGGERS = Capture.WAL, Capture.TRIGGERS
CAPTURE_WEIGHTS = {
    (TRIGGERS, TRIGGERS): 50,
    (WAL, WAL): 32,
    (TRIGGERS, WAL, WAL): 7,
    (WAL, TRIGGERS, TRIGGERS): 7,
    (WAL, TRIGGERS, WAL): 2,
    (TRIGGERS, WAL, TRIGGERS): 2,
}


def choose_capture_modes(seed: int, database: Database) -> tuple[Capture, ...]:
    """Depends only on its arguments, so that seeds can be filtered without generating cases."""
    if database != Database.POSTGRES:
        return (TRIGGERS, TRIGGERS)
    random = Random(f"capture {seed}")
    return random.choices(tuple(CAPTURE_WEIGHTS), tuple(CAPTURE_WEIGHTS.values()))[0]


def add_sync_plan(case: Case, random: Random) -> Case:
    modes = choose_capture_modes(case.seed, case.source.database)
    case = replace(case, capture_modes=modes, has_condition=random.random() < 0.25)
    # A few cases keep psqlODBC, which --capture wal must refuse.
    if WAL in modes and random.random() < 0.95:
        case = replace(case, source=replace(case.source, driver=Driver.LIBPQ))
    kept_names = (*REQUIRED_COLUMNS, *case.source.key)
    names = [column.name for column in case.source.columns if column.name not in kept_names]
    if names and random.random() < 0.25:
        name = random.choice(names)
        case = replace(case, omitted_column=name, target=remove_column(case.target, name))
    if case.source.database == Database.POSTGRES and random.random() < 0.8:
        case = replace(case, source=replace(case.source, is_owned_by_role=True))
    if random.random() < 0.3:
        target = Table(case.target.driver, case.target.name, case.target.columns)
        case = replace(case, target=target, creates_table=True)
    return case


def get_runs(case: Case) -> list[tuple[tuple[Change, ...], Capture]]:
    """Returns, for each run of sync, the changes that precede it and its capture mode."""
    later_run_count = len(case.capture_modes) - 1
    bounds = (len(case.changes) * i // later_run_count for i in range(later_run_count + 1))
    batches = (case.changes[start:end] for start, end in pairwise((0, *bounds)))
    return list(zip(batches, case.capture_modes, strict=True))


def format_sync_options(case: Case, mode: Capture) -> list[str]:
    options = [f"--capture={mode}"] if WAL in case.capture_modes else []
    if case.has_condition:
        options.append(f"--where=id >= {SELECTED_IDS.start} AND id < {SELECTED_IDS.stop}")
    if case.omitted_column:
        names = (c.name for c in case.source.columns if c.name != case.omitted_column)
        options.append(f"--columns={','.join(quote_name(case.source.database, n) for n in names)}")
    return options


def select_synced_rows(case: Case, rows: dict[int, Row]) -> dict[int, Row]:
    """Returns what --where and --columns select from rows."""
    return {
        row_id: {name: value for name, value in row.items() if name != case.omitted_column}
        for row_id, row in rows.items()
        if not case.has_condition or SELECTED_IDS.start <= row["id"].data < SELECTED_IDS.stop
    }

"""Constraints, triggers, policies and storage options, with their effects on a job.

In the SQL, {table} is the table under test. The table "related"
must not change in any job, and the table "audit" may.
"""

from dataclasses import dataclass, field

from cases import Table
from column_type import Database

POSTGRES, MARIADB, SQLITE = Database


@dataclass(frozen=True)
class Feature:
    # The jobs on whose table the feature is generated.
    commands: tuple[str, ...]
    # By database, the statements that run after the table has its rows.
    statements: dict[Database, tuple[str, ...]] = field(default_factory=dict)
    # By database, the text after the column list of CREATE TABLE.
    table_options: dict[Database, str] = field(default_factory=dict)
    table_constraint: str | None = None
    # The row that the feature prevents from being inserted, deleted or read.
    blocked_row_id: int | None = None
    # Whether the job cannot read that row.
    hides_row: bool = False
    # The commands that may refuse the table.
    refusing_commands: tuple[str, ...] = ()
    # Whether an offer that deletes, or an apply, must refuse the table.
    requires_refusal: bool = False
    needs_limited_role: bool = False
    # Whether an apply must then disable the table's triggers and foreign keys.
    excludes_fire_triggers: bool = False

    def supports(self, database: Database) -> bool:
        return database in self.statements or database in self.table_options


def repeat_for_all(*statements: str) -> dict[Database, tuple[str, ...]]:
    return dict.fromkeys(Database, statements)


def make_postgres_trigger(name: str, event: str, body: str) -> tuple[str, ...]:
    return (
        f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$BEGIN {body}; RETURN coalesce(NEW, OLD); END$$",
        f"CREATE TRIGGER {name} {event} ON {{table}} FOR EACH ROW EXECUTE FUNCTION {name}()",
    )


def make_trigger(name: str, event: str, body: str, *setup: str) -> dict[Database, tuple[str, ...]]:
    trigger = f"CREATE TRIGGER {name} {event} ON {{table}} FOR EACH ROW BEGIN {body}; END"
    return {
        POSTGRES: (*setup, *make_postgres_trigger(name, event, body)),
        MARIADB: (*setup, trigger),
        SQLITE: (*setup, trigger),
    }


def make_blocking_trigger(event: str, row_id: int, *, raises: bool) -> dict:
    """Returns a trigger that suppresses a row, or raises an error for that row."""
    name = f"{'reject' if raises else 'suppress'}_{event.lower()}"
    condition = f"{'OLD' if event == 'DELETE' else 'NEW'}.rid = {row_id}"
    postgres_action = "RAISE 'blocked by a trigger'" if raises else "RETURN NULL"
    sqlite_action = "ABORT, 'blocked by a trigger'" if raises else "IGNORE"
    bodies = {
        POSTGRES: f"IF {condition} THEN {postgres_action}; END IF",
        SQLITE: f"SELECT RAISE({sqlite_action}) WHERE {condition}",
    }
    if raises:
        signal = "SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'blocked by a trigger'"
        bodies[MARIADB] = f"IF {condition} THEN {signal}; END IF"
    return {
        database: make_trigger(name, f"BEFORE {event}", body)[database]
        for database, body in bodies.items()
    }


def make_child(action: str, condition: str = "1 = 1") -> tuple[str, ...]:
    return (
        "CREATE UNIQUE INDEX referenced_key ON {table} (rid)",
        "CREATE TABLE related (rid integer, parent integer, "
        f"FOREIGN KEY (parent) REFERENCES {{table}} (rid) {action})",
        f"INSERT INTO related SELECT rid, rid FROM {{table}} WHERE {condition}",
    )


def make_parent(clause: str) -> tuple[str, ...]:
    return (
        "CREATE TABLE related (rid integer PRIMARY KEY, parent integer)",
        "INSERT INTO related (rid) VALUES (1), (3), (4), (5), (6), (7), (8), (101), (102), (103)",
        f"ALTER TABLE {{table}} ADD FOREIGN KEY (rid) REFERENCES related (rid) {clause}",
    )


def make_policies(*policies: str) -> dict[Database, tuple[str, ...]]:
    statements = (f"CREATE POLICY p{i} ON {{table}} {text}" for i, text in enumerate(policies))
    return {POSTGRES: ("ALTER TABLE {table} ENABLE ROW LEVEL SECURITY", *statements)}


RELATED_ROWS = (
    "CREATE TABLE related (rid integer, parent integer)",
    "INSERT INTO related SELECT rid, rid FROM {table}",
)
AUDIT_TABLE = "CREATE TABLE audit (rid integer)"
DELETE_RELATED = "DELETE FROM related WHERE parent = OLD.rid"
CHANGED_VALUE = "offered = CASE NEW.rid WHEN 12 THEN 77 ELSE NEW.offered END"
UNIQUE_ROW_ID = "unique row id"
OFFER, TAKE, SYNC, APPLY = ("offer",), ("take",), ("sync",), ("apply",)
ALL_COMMANDS = OFFER + TAKE + SYNC + APPLY
DESTRUCTIVE = {"commands": OFFER, "refusing_commands": OFFER, "requires_refusal": True}

FEATURES = {
    "cascading foreign key": Feature(
        statements=repeat_for_all(*make_child("ON DELETE CASCADE")), **DESTRUCTIVE
    ),
    "nulling foreign key": Feature(
        OFFER, repeat_for_all(*make_child("ON DELETE SET NULL")), refusing_commands=OFFER
    ),
    "restricting foreign key": Feature(
        OFFER, repeat_for_all(*make_child("", "rid = 2")), blocked_row_id=2
    ),
    "deferred restricting foreign key": Feature(
        OFFER,
        dict.fromkeys((POSTGRES, SQLITE), make_child("DEFERRABLE INITIALLY DEFERRED", "rid = 2")),
        blocked_row_id=2,
    ),
    "deleting trigger": Feature(
        statements=make_trigger("delete_related", "BEFORE DELETE", DELETE_RELATED, *RELATED_ROWS),
        **DESTRUCTIVE,
    ),
    "indirectly deleting trigger": Feature(
        OFFER,
        {
            POSTGRES: (
                *RELATED_ROWS,
                "CREATE FUNCTION clean_up(integer) RETURNS void LANGUAGE sql AS "
                "'DELETE FROM related WHERE parent = $1'",
                *make_postgres_trigger(
                    "call_function", "AFTER DELETE", "PERFORM clean_up(OLD.rid)"
                ),
            ),
            MARIADB: make_trigger(
                "call_procedure",
                "AFTER DELETE",
                "CALL clean_up(OLD.rid)",
                *RELATED_ROWS,
                "CREATE PROCEDURE clean_up(n integer) DELETE FROM related WHERE parent = n",
            )[MARIADB],
        },
        refusing_commands=OFFER,
    ),
    "deleting rule": Feature(
        statements={
            POSTGRES: (
                *RELATED_ROWS,
                f"CREATE RULE delete_related AS ON DELETE TO {{table}} DO ALSO {DELETE_RELATED}",
            )
        },
        **DESTRUCTIVE,
    ),
    "delete audit trigger": Feature(
        OFFER + SYNC + APPLY,
        make_trigger("log_row", "AFTER DELETE", "INSERT INTO audit VALUES (OLD.rid)", AUDIT_TABLE),
    ),
    "insert audit trigger": Feature(
        TAKE + SYNC + APPLY,
        make_trigger("log_row", "AFTER INSERT", "INSERT INTO audit VALUES (NEW.rid)", AUDIT_TABLE),
    ),
    "delete-suppressing trigger": Feature(
        OFFER + SYNC, make_blocking_trigger("DELETE", 3, raises=False), blocked_row_id=3
    ),
    "delete-rejecting trigger": Feature(
        OFFER + SYNC, make_blocking_trigger("DELETE", 1, raises=True), blocked_row_id=1
    ),
    "insert-suppressing trigger": Feature(
        TAKE + APPLY, make_blocking_trigger("INSERT", 3, raises=False), blocked_row_id=3
    ),
    "update-suppressing trigger": Feature(
        TAKE, make_blocking_trigger("UPDATE", 2, raises=False), blocked_row_id=2
    ),
    "insert-rejecting trigger": Feature(
        TAKE + APPLY, make_blocking_trigger("INSERT", 1, raises=True), blocked_row_id=1
    ),
    "self-updating trigger": Feature(
        SYNC,
        {
            database: make_trigger(
                "update_others", event, "UPDATE {table} SET offered = NEW.rid WHERE rid < NEW.rid"
            )[database]
            for database, event in ((POSTGRES, "BEFORE INSERT"), (SQLITE, "AFTER INSERT"))
        },
        refusing_commands=SYNC,
    ),
    "trigger that skips later triggers": Feature(
        SYNC,
        {SQLITE: make_trigger("skip_triggers", "AFTER UPDATE", "SELECT RAISE(IGNORE)")[SQLITE]},
        refusing_commands=SYNC,
    ),
    "trigger that changes a value": Feature(
        APPLY,
        {
            POSTGRES: make_postgres_trigger("set_value", "BEFORE INSERT", f"NEW.{CHANGED_VALUE}"),
            MARIADB: make_trigger("set_value", "BEFORE INSERT", f"SET NEW.{CHANGED_VALUE}")[
                MARIADB
            ],
            SQLITE: make_trigger(
                "set_value", "AFTER INSERT", "UPDATE {table} SET offered = 77 WHERE rid = 12"
            )[SQLITE],
        },
        refusing_commands=APPLY,
        excludes_fire_triggers=True,
    ),
    "foreign-key cycle": Feature(
        APPLY,
        dict.fromkeys(
            (POSTGRES, MARIADB),
            (
                *make_child("ON DELETE CASCADE"),
                "CREATE UNIQUE INDEX related_key ON related (rid)",
                "ALTER TABLE {table} ADD FOREIGN KEY (rid) REFERENCES related (rid)",
            ),
        ),
        excludes_fire_triggers=True,
    ),
    "foreign-key cycle in the definition": Feature(
        APPLY,
        {SQLITE: (*make_child("ON DELETE CASCADE"), "CREATE UNIQUE INDEX parent ON related (rid)")},
        table_constraint="FOREIGN KEY (rid) REFERENCES related (rid)",
        excludes_fire_triggers=True,
    ),
    UNIQUE_ROW_ID: Feature(
        APPLY,
        repeat_for_all("CREATE UNIQUE INDEX row_id ON {table} (rid)"),
        excludes_fire_triggers=True,
    ),
    "check constraint": Feature(
        TAKE + APPLY, repeat_for_all(), table_constraint="CHECK (rid <> 4)", blocked_row_id=4
    ),
    "foreign key": Feature(
        TAKE, dict.fromkeys((POSTGRES, MARIADB), make_parent("")), blocked_row_id=2
    ),
    "deferred foreign key": Feature(
        TAKE, {POSTGRES: make_parent("DEFERRABLE INITIALLY DEFERRED")}, blocked_row_id=2
    ),
    "policy without update": Feature(
        statements=make_policies("FOR SELECT USING (true)", "FOR DELETE USING (true)"),
        needs_limited_role=True,
        **DESTRUCTIVE,
    ),
    "policy with partial delete": Feature(
        OFFER + SYNC + APPLY,
        make_policies("FOR SELECT USING (true)", "FOR ALL USING (rid <> 2) WITH CHECK (true)"),
        refusing_commands=ALL_COMMANDS,
        requires_refusal=True,
        needs_limited_role=True,
    ),
    "policy that hides a row": Feature(
        OFFER,
        make_policies("FOR ALL USING (rid <> 2)"),
        blocked_row_id=2,
        hides_row=True,
        needs_limited_role=True,
    ),
    "policy with check": Feature(
        TAKE,
        make_policies("FOR ALL USING (true) WITH CHECK (rid <> 2)"),
        blocked_row_id=2,
        needs_limited_role=True,
    ),
    "partitions": Feature(
        ALL_COMMANDS,
        table_options={POSTGRES: "PARTITION BY HASH ({key})", MARIADB: "PARTITION BY KEY ({key})"},
    ),
    "system versioning": Feature(ALL_COMMANDS, table_options={MARIADB: "WITH SYSTEM VERSIONING"}),
    "without rowid": Feature(ALL_COMMANDS, table_options={SQLITE: "WITHOUT ROWID"}),
    "strict": Feature(ALL_COMMANDS, table_options={SQLITE: "STRICT"}),
    "not durable": Feature(
        ALL_COMMANDS,
        {POSTGRES: ("ALTER TABLE {table} SET UNLOGGED",)},
        {MARIADB: "ENGINE = MyISAM"},
        refusing_commands=ALL_COMMANDS,
    ),
}
# These exclude every other feature.
STORAGE_FEATURES = ("partitions", "system versioning", "not durable")


def get_features(table: Table) -> list[Feature]:
    return [FEATURES[name] for name in table.features]


def creates_table(feature: Feature, database: Database, name: str) -> bool:
    statements = feature.statements.get(database, ())
    return any(statement.startswith(f"CREATE TABLE {name} ") for statement in statements)


def has_auxiliary_table(table: Table, name: str) -> bool:
    return any(creates_table(feature, table.database, name) for feature in get_features(table))


def can_fire_triggers(table: Table) -> bool:
    return has_trigger(table) and not any(f.excludes_fire_triggers for f in get_features(table))


def has_trigger(table: Table) -> bool:
    return any(name.endswith(" trigger") for name in table.features)

#include "sql/replica/side_effects.h"

#define DISABLE_FOREIGN_KEYS "replica/disable_foreign_keys.sql"
#define FIND_SIDE_EFFECT "replica/side_effects.sql"
#define SET_REPLICA_ROLE "replica/disable_side_effects.sql"
#define COUNT_WRITES "replica/write_count.sql"
#define CHECK_DEFERRED "replica/check_deferred.sql"

/* The columns of side_effects.sql. */
enum {
    EFFECT_NAME,
    EFFECT_TRAITS
};

qbr_status sql_disable_foreign_keys(sql_session *session, qbr_error *error)
{
    const char *statement = sql_get_dialect_file(session->dialect, DISABLE_FOREIGN_KEYS);
    if (!statement || session->has_disabled_foreign_keys)
        return QBR_OK;
    const qbr_status status = sql_execute_template(session, statement, nullptr, nullptr, error);
    session->has_disabled_foreign_keys = status == QBR_OK;
    return status;
}

qbr_status sql_set_replica_role(sql_session *session, qbr_error *error)
{
    return sql_execute_template(session, sql_get_dialect_file(session->dialect, SET_REPLICA_ROLE),
                                nullptr, nullptr, error);
}

void sql_defer_constraints(sql_session *session)
{
    sql_defer_statement(session, "SET CONSTRAINTS ALL DEFERRED", nullptr);
}

void sql_set_side_effect_hint(const sql_session *session, qbr_error *error)
{
    if (sql_get_dialect_file(session->dialect, SET_REPLICA_ROLE))
        qb_error_set_hint(error,
                          "let qbridge disable the replica's triggers and foreign keys: "
                          "GRANT SET ON PARAMETER session_replication_role TO %s; or pass "
                          "--fire-triggers to accept what triggers change",
                          session->user);
    else
        qb_error_set_hint(
            error,
            "drop the trigger from the replica, or pass --fire-triggers to accept what it changes");
}

static bool add_last_cell(void *context, const qb_span *cells, size_t count)
{
    int64_t value = 0;
    (void)qb_span_to_int(cells[count - 1], &value);
    *(int64_t *)context += value;
    return true;
}

static qbr_status read_write_counts(sql_session *session, sql_write_counts *out, qbr_error *error)
{
    *out = (sql_write_counts){.own = session->dialect->counts_write_statements
                                         ? session->change_count
                                         : session->changed_row_count};
    return sql_execute_template(
        session, sql_get_dialect_file(session->dialect, COUNT_WRITES), nullptr,
        &(sql_statement){.on_row = add_last_cell, .context = &out->reported, .is_reused = true},
        error);
}

qbr_status sql_begin_effect_check(sql_session *session, const char *side_effect,
                                  sql_write_counts *counts, qbr_error *error)
{
    *counts = (sql_write_counts){0};
    return side_effect ? read_write_counts(session, counts, error) : QBR_OK;
}

qbr_status sql_end_effect_check(sql_session *session, const char *side_effect,
                                const sql_write_counts *counts, qbr_error *error)
{
    sql_write_counts after;
    if (!side_effect)
        return QBR_OK;
    if (read_write_counts(session, &after, error) != QBR_OK)
        return error->status;
    if (after.reported - counts->reported == after.own - counts->own)
        return QBR_OK;
    (void)qb_fail(error, QBR_ITEM,
                  "the change fires %s, and that writes to the replica, which could then differ "
                  "from its source",
                  side_effect);
    sql_set_side_effect_hint(session, error);
    return QBR_ITEM;
}

qbr_status sql_check_deferred(sql_session *session, const char *side_effect, qbr_error *error)
{
    const char *statement = sql_get_dialect_file(session->dialect, CHECK_DEFERRED);
    sql_write_counts counts;
    if (!statement)
        return QBR_OK;
    if (sql_begin_effect_check(session, side_effect, &counts, error) != QBR_OK ||
        sql_execute_template(session, statement, nullptr, nullptr, error) != QBR_OK)
        return error->status;
    return sql_end_effect_check(session, side_effect, &counts, error);
}

/* Sets @p name and @p traits to the result of side_effects.sql, in @p arena. */
static qbr_status find_side_effect(sql_session *session, const sql_table *table, const char **name,
                                   const char **traits, qb_arena *arena, qbr_error *error)
{
    sql_rows rows = {.arena = arena};
    const qbr_status status = sql_fetch_rows(
        session, sql_get_dialect_file(session->dialect, FIND_SIDE_EFFECT),
        SQL_VARS({"id", table->id}, {"name", table->name}, {"schema", table->catalog_name.schema}),
        &rows, error);
    *name = sql_get_cell(&rows, 0, EFFECT_NAME);
    *traits = sql_get_cell(&rows, 0, EFFECT_TRAITS);
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

qbr_status sql_check_no_new_trigger(sql_session *session, const sql_replica_table *target,
                                    qbr_error *error)
{
    if (session->dialect != &sql_mariadb)
        return QBR_OK;
    qb_arena arena = {0};
    const char *name = nullptr;
    const char *traits = nullptr;
    qbr_status status = find_side_effect(session, &target->table, &name, &traits, &arena, error);
    if (status == QBR_OK && name && !target->side_effect)
        status = qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED, "table \"%s\" has gained %s",
                            target->table.name, name);
    qb_arena_free(&arena);
    return status;
}

/* Sets `target->needs_replica_role` unless the role lacks the privilege. */
static qbr_status try_replica_role(sql_session *session, sql_replica_table *target,
                                   qbr_error *error)
{
    const bool in_transaction = session->in_tx;
    sql_set_savepoint(session, in_transaction);
    qbr_status status = sql_set_replica_role(session, error);
    target->needs_replica_role = status == QBR_OK;
    target->has_enforced_constraints =
        status != QBR_OK && strcmp(session->connection->state, "42501") == 0;
    status = sql_end_savepoint(
        session, in_transaction,
        target->has_enforced_constraints ? qb_error_set_status(error, QBR_ITEM) : status, error);
    return sql_has_rolled_back(status, error) ? QBR_OK : status;
}

static qbr_status fail_side_effect(const sql_session *session, const sql_table *table,
                                   const char *name, qbr_error *error)
{
    (void)qb_fail(
        error, QBR_FAILED,
        "changes to %s would fire %s, which could make the replica differ from its source",
        table->quoted, name);
    sql_set_side_effect_hint(session, error);
    return QBR_FAILED;
}

qbr_status sql_disable_side_effects(sql_session *session, sql_replica_table *target,
                                    qbr_error *error)
{
    const sql_dialect *dialect = session->dialect;
    sql_table *table = &target->table;
    const char *name = nullptr;
    const char *traits = nullptr;
    if (!sql_get_dialect_file(dialect, FIND_SIDE_EFFECT))
        return fail_side_effect(session, table,
                                "a trigger that qbridge cannot see on this database", error);
    if (find_side_effect(session, table, &name, &traits, &table->arena, error) != QBR_OK ||
        (sql_has_trait(traits, "needs replica role") &&
         try_replica_role(session, target, error) != QBR_OK))
        return error->status;
    table->delete_side_effect = nullptr;
    table->updates_by_lookup |= sql_has_trait(traits, "rules");
    if (target->needs_replica_role || sql_get_dialect_file(dialect, DISABLE_FOREIGN_KEYS))
        table->is_referenced = false;
    if (target->needs_replica_role && !sql_has_trait(traits, "fires in replica"))
        table->has_triggers = table->has_filling_trigger = false;
    if (target->needs_replica_role)
        name = nullptr;
    target->has_always_trigger = !name && sql_has_trait(traits, "cannot be disabled");
    if (target->has_always_trigger)
        name = "a trigger or a rule with ENABLE ALWAYS or ENABLE REPLICA";
    if (!name)
        return QBR_OK;
    if (!sql_get_dialect_file(dialect, COUNT_WRITES) || sql_has_trait(traits, "captured"))
        return fail_side_effect(session, table, name, error);
    target->side_effect = name;
    table->reads_back_rows = table->has_triggers;
    return QBR_OK;
}

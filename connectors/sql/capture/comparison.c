/* Compares a table with its capture to choose a sync_action. The column set, the fingerprint and
 * the column names show whether the table has changed. Other column attributes can also differ
 * between qbridge versions. */
#include "sql/capture/log.h"

#include "sql/capture/record.h"

#define MISSED_CHANGES "changes may have been missed"
#define DEFINITION_CHANGED "the table's definition has changed"

typedef struct layout_comparison {
    sync_log *log;
    sync_table *table;
    sync_layout stored;
    sync_layout current;
    sync_plan *plan;
} layout_comparison;

qbr_status sync_check_intact(sync_log *log, const sql_var *vars, bool *is_intact, qbr_error *error)
{
    int64_t result = 0;
    const qbr_status status = sql_execute_template(
        log->session, sql_get_dialect_file(log->session->dialect, "sync/intact.sql"), vars,
        &(sql_statement){.on_row = sql_on_integer_row, .context = &result}, error);
    *is_intact = result == 1;
    return status;
}

static void require_action(sync_plan *plan, sync_action action, const char *reason)
{
    if (action > plan->action) {
        plan->action = action;
        plan->reason = reason;
    }
}

static bool has_token(qb_span tokens, qb_span token)
{
    while (tokens.data)
        if (qb_span_equal(qb_span_split(&tokens, ','), token))
            return true;
    return false;
}

typedef enum token_kind {
    ANY_TOKEN,
    KEY_TOKEN,
    CONSTRAINT_TOKEN, /* Starts with a number sign. Format 1 has none. */
    PARTITION_TOKEN   /* Has an at sign: see schemas/postgresql/sync/fingerprint.sql. */
} token_kind;

static token_kind get_token_kind(qb_span token)
{
    if (qb_span_starts_with(token, "#"))
        return CONSTRAINT_TOKEN;
    return qb_span_contains(token, '@') ? PARTITION_TOKEN : KEY_TOKEN;
}

static bool has_all_tokens(qb_span tokens, qb_span expected, token_kind kind)
{
    if (expected.size > 0 && qb_span_equal(tokens, expected))
        return true;
    while (expected.data) {
        const qb_span token = qb_span_split(&expected, ',');
        if ((kind == ANY_TOKEN || kind == get_token_kind(token)) && !has_token(tokens, token))
            return false;
    }
    return true;
}

/* The parts of a fingerprint before and after its semicolon. */
typedef struct fingerprint_parts {
    qb_span tokens;
    qb_span column_versions;
} fingerprint_parts;

static fingerprint_parts split_fingerprint(qb_span fingerprint)
{
    const qb_span tokens = qb_span_split(&fingerprint, ';');
    return (fingerprint_parts){tokens, fingerprint};
}

/* Whether @p current, a record or an array, is @p stored with zero or more cells appended. */
static bool extends_list(qb_span stored, qb_span current)
{
    if (stored.size == 0 || stored.size >= current.size)
        return qb_span_equal(stored, current);
    return memcmp(stored.data, current.data, stored.size - 1) == 0 &&
           current.data[stored.size - 1] == ',';
}

static size_t count_cells(qb_span list)
{
    size_t count = 0;
    for (; list.data; count++)
        qb_span_split(&list, ',');
    return count;
}

static bool has_same_column_names(const sync_layout *stored, const sync_layout *current)
{
    if (stored->column_count != current->column_count)
        return false;
    for (size_t i = 0; i < current->column_count; i++)
        if (!qb_span_equal(stored->columns[i].name, current->columns[i].name))
            return false;
    return true;
}

static bool has_same_key(const sync_layout *stored, const sync_layout *current, bool compares_kinds)
{
    if (stored->key_count != current->key_count)
        return false;
    for (size_t i = 0; i < current->key_count; i++) {
        const qb_column *old_column = &stored->columns[stored->key[i]];
        const qb_column *new_column = &current->columns[current->key[i]];
        if (!qb_span_equal(old_column->name, new_column->name))
            return false;
        if (compares_kinds &&
            (old_column->kind != new_column->kind || old_column->scale != new_column->scale))
            return false;
    }
    return true;
}

/* Sets @p is_found if the query in @p file selects a row, or times out. */
static qbr_status scan_table(sync_log *log, sync_table *table, const char *file,
                             const sql_var *vars, bool *is_found, qbr_error *error)
{
    const char *row = nullptr;
    qbr_status status = sync_begin_reading(log, table, error);
    if (status == QBR_OK)
        status = sync_read_cell_from_file(log, file, vars, &row, &table->table.arena, error);
    status = sync_end_transaction(log, status, error);
    const bool has_timed_out = status == QBR_TRANSIENT && error->cause == QBR_CAUSE_TOO_LARGE;
    *is_found = row || has_timed_out;
    return has_timed_out ? QBR_OK : status;
}

qbr_status sync_find_unsent_value(sync_log *log, sync_table *table, size_t column_count,
                                  bool *is_found, qbr_error *error)
{
    sql_table *source = &table->table;
    *is_found = false;
    for (size_t i = source->column_count - column_count; i < source->column_count && !*is_found;
         i++) {
        const sql_var *vars =
            SQL_VARS({"table", source->quoted}, {"column", source->sql[i].quoted},
                     {"column_name", qb_arena_copy(&source->arena, source->columns[i].name).data});
        const char *row = nullptr;
        /* On SQLite a transaction would block the writers. */
        if (log->session->dialect == &sql_postgresql
                ? scan_table(log, table, "sync/unsent_value.sql", vars, is_found, error) != QBR_OK
                : sync_read_cell_from_file(log, "sync/unsent_value.sql", vars, &row, &source->arena,
                                           error) != QBR_OK)
            return error->status;
        *is_found |= row != nullptr;
    }
    return QBR_OK;
}

/* Returns how many columns have been appended, or 0 if another column may have changed too. */
static size_t count_appended_columns(const layout_comparison *pair)
{
    const sync_layout *stored = &pair->stored;
    const sync_layout *current = &pair->current;
    if (stored->format != SYNC_FORMAT || stored->column_count >= current->column_count ||
        !extends_list(stored->column_attributes, current->column_attributes) ||
        !extends_list(stored->column_set, current->column_set))
        return 0;
    const size_t count = current->column_count - stored->column_count;
    if (pair->log->session->dialect != &sql_postgresql)
        return pair->log->session->dialect == &sql_sqlite ? count : 0;
    /* A column that was added and dropped has a version too. */
    const qb_span old_versions = split_fingerprint(stored->fingerprint).column_versions;
    const qb_span new_versions = split_fingerprint(current->fingerprint).column_versions;
    return extends_list(old_versions, new_versions) &&
                   count_cells(new_versions) == count_cells(old_versions) + count
               ? count
               : 0;
}

static void read_former_columns(const sync_layout *layout, qb_span_vector *names, qb_arena *arena)
{
    if (layout->former_columns.data && !record_read(layout->former_columns, names, arena))
        arena->failed = true;
}

/* A replica's column is matched without regard to case. */
static bool contains_name(const qb_span_vector *names, qb_span name)
{
    for (size_t i = 0; i < names->count; i++)
        if (qb_span_equal_fold(names->items[i], name))
            return true;
    return false;
}

void sync_set_former_columns(sync_table *table, const sync_layout *stored)
{
    sql_table *current = &table->table;
    qb_span_vector names = {0};
    read_former_columns(stored, &names, &current->arena);
    for (size_t i = 0; i < stored->column_count; i++) {
        const qb_span name = stored->columns[i].name;
        if (qb_column_find(current->columns, current->column_count, name) ==
                current->column_count &&
            !contains_name(&names, name))
            QB_VECTOR_ADD(&names, name);
    }
    qb_buffer record = {0};
    for (size_t i = 0; i < names.count; i++)
        record_add(&record, names.items[i]);
    current->arena.failed |= names.failed;
    table->former_columns =
        names.count > 0 ? qb_arena_take_text(&current->arena, &record) : nullptr;
    QB_VECTOR_FREE(&names);
}

/* Whether an appended column has a former column's name. A replica may still have that column's
 * values. */
static bool reuses_column_name(const layout_comparison *pair)
{
    qb_span_vector names = {0};
    bool is_reused = false;
    read_former_columns(&pair->stored, &names, &pair->table->table.arena);
    for (size_t i = pair->stored.column_count; i < pair->current.column_count; i++)
        is_reused |= contains_name(&names, pair->current.columns[i].name);
    QB_VECTOR_FREE(&names);
    return is_reused || pair->table->table.arena.failed;
}

/* Sets @p has_changed if the rows must be sent again because of the columns. */
static qbr_status find_column_change(const layout_comparison *pair, bool *has_changed,
                                     qbr_error *error)
{
    const sync_layout *stored = &pair->stored;
    const sync_layout *current = &pair->current;
    const size_t appended_count = count_appended_columns(pair);
    if (appended_count == 0) {
        *has_changed = !qb_span_equal(stored->column_set, current->column_set) ||
                       !has_same_column_names(stored, current) ||
                       (pair->log->session->dialect == &sql_postgresql &&
                        !qb_span_equal(split_fingerprint(stored->fingerprint).column_versions,
                                       split_fingerprint(current->fingerprint).column_versions));
        return QBR_OK;
    }
    /* A list of columns excludes the new ones. A rewrite may have set them. */
    *has_changed =
        !current->sent_columns.data &&
        (!qb_span_equal(stored->storage_id, current->storage_id) || reuses_column_name(pair));
    if (current->sent_columns.data || *has_changed || pair->plan->action >= SYNC_RESEND)
        return QBR_OK;
    pair->plan->null_column_count = appended_count;
    return sync_find_unsent_value(pair->log, pair->table, appended_count, has_changed, error);
}

static qbr_status compare_columns_and_key(const layout_comparison *pair, qbr_error *error)
{
    const sync_layout *stored = &pair->stored;
    const sync_layout *current = &pair->current;
    bool has_changed = false;
    if (stored->format != SYNC_FORMAT ||
        !qb_span_equal(stored->column_attributes, current->column_attributes) ||
        !qb_span_equal(stored->table_definition, current->table_definition))
        require_action(pair->plan, SYNC_RENEW, nullptr);
    if (find_column_change(pair, &has_changed, error) != QBR_OK)
        return error->status;
    if (has_changed)
        require_action(pair->plan, SYNC_RESEND, DEFINITION_CHANGED);
    if (!has_same_key(stored, current, has_changed))
        require_action(pair->plan, SYNC_TRUNCATE, MISSED_CHANGES);
    if (pair->log->session->dialect != &sql_postgresql)
        return QBR_OK;
    const qb_span old_tokens = split_fingerprint(stored->fingerprint).tokens;
    const qb_span new_tokens = split_fingerprint(current->fingerprint).tokens;
    if (!has_all_tokens(new_tokens, old_tokens, KEY_TOKEN))
        require_action(pair->plan, SYNC_TRUNCATE, MISSED_CHANGES);
    if (!has_all_tokens(new_tokens, old_tokens, CONSTRAINT_TOKEN))
        require_action(pair->plan, SYNC_TRUNCATE, "the key was dropped or replaced");
    if (!has_all_tokens(old_tokens, new_tokens, KEY_TOKEN))
        require_action(pair->plan, SYNC_RESEND, DEFINITION_CHANGED);
    return QBR_OK;
}

/* A new enum label may have been added, used and renamed since the last comparison. */
static qbr_status find_renamed_label(const layout_comparison *pair, bool *is_found,
                                     qbr_error *error)
{
    sync_table *table = pair->table;
    return scan_table(pair->log, table, "sync/renamed.sql",
                      SQL_VARS({"table", table->table.quoted}, {"trigger", table->trigger},
                               {"types", pair->current.type_fingerprint.data},
                               {"known_types", pair->stored.type_fingerprint.data}),
                      is_found, error);
}

static qbr_status compare_types(const layout_comparison *pair, qbr_error *error)
{
    static const char reason[] = "a column's type has changed";
    qb_span old_tokens =
        pair->stored.type_fingerprint.data ? pair->stored.type_fingerprint : qb_span_from_text("");
    qb_span new_tokens = pair->current.type_fingerprint.data ? pair->current.type_fingerprint
                                                             : qb_span_from_text("");
    if (qb_span_equal(old_tokens, new_tokens))
        return QBR_OK;
    const qb_span old_key_tokens = qb_span_split(&old_tokens, ';');
    const qb_span new_key_tokens = qb_span_split(&new_tokens, ';');
    const bool has_old_tokens = pair->stored.format > 1;
    if (has_old_tokens && !qb_span_equal(old_key_tokens, new_key_tokens))
        require_action(pair->plan, SYNC_TRUNCATE, reason);
    if (old_tokens.size > 0 && !has_all_tokens(new_tokens, old_tokens, ANY_TOKEN))
        require_action(pair->plan, SYNC_RESEND, reason);
    const sync_action rename_action =
        !has_old_tokens && new_key_tokens.size > 0 ? SYNC_TRUNCATE : SYNC_RESEND;
    bool is_renamed = false;
    if (pair->plan->action < rename_action &&
        find_renamed_label(pair, &is_renamed, error) != QBR_OK)
        return error->status;
    require_action(pair->plan, is_renamed ? rename_action : SYNC_UPDATE_DEFINITION,
                   is_renamed ? reason : nullptr);
    return QBR_OK;
}

/* Sending the rows again would not remove those that no longer meet the condition. */
static void require_truncation_for_condition(const layout_comparison *pair)
{
    if (pair->plan->action == SYNC_RESEND && pair->current.condition.data)
        pair->plan->action = SYNC_TRUNCATE;
}

static qbr_status compare_layouts(const layout_comparison *pair, qbr_error *error)
{
    const sync_layout *stored = &pair->stored;
    const sync_layout *current = &pair->current;
    if (!qb_span_equal(stored->sent_columns, current->sent_columns))
        require_action(pair->plan, SYNC_TRUNCATE, "--columns has changed");
    if (!qb_span_equal(stored->condition, current->condition))
        require_action(pair->plan, SYNC_TRUNCATE, "--where has changed");
    if (!qb_span_equal(stored->condition_settings, current->condition_settings))
        require_action(pair->plan, SYNC_TRUNCATE,
                       "a server setting on which --where can depend has changed");
    if (!qb_span_equal(stored->condition_functions, current->condition_functions))
        require_action(pair->plan, SYNC_TRUNCATE, "a function that --where calls has changed");
    if (stored->withholds_changes)
        require_action(pair->plan, SYNC_TRUNCATE,
                       "changes are withheld since they could reveal excluded data");
    if (!qb_span_equal(stored->column_ids, current->column_ids) ||
        !qb_span_equal(stored->given_condition, current->given_condition))
        require_action(pair->plan, SYNC_UPDATE_DEFINITION, nullptr);
    if (compare_columns_and_key(pair, error) != QBR_OK || compare_types(pair, error) != QBR_OK)
        return error->status;
    require_truncation_for_condition(pair);
    return QBR_OK;
}

qbr_status sync_compare_columns(sync_log *log, const sync_layout *stored, sync_table *table,
                                sync_plan *plan, qbr_error *error)
{
    layout_comparison pair = {.log = log, .table = table, .stored = *stored, .plan = plan};
    if (sync_read_layout(&pair.current, table->definition, &table->table.arena, error) != QBR_OK)
        return error->status;
    return compare_layouts(&pair, error);
}

/* Detects the changes of the table's rows that fire no trigger. */
static qbr_status compare_storage(const layout_comparison *pair, qbr_error *error)
{
    if (!qb_span_equal(pair->stored.storage_id, pair->current.storage_id))
        require_action(pair->plan, SYNC_UPDATE_DEFINITION, nullptr);
    if (qb_span_equal(pair->stored.fingerprint, pair->current.fingerprint))
        return QBR_OK;
    const qb_span old_tokens = split_fingerprint(pair->stored.fingerprint).tokens;
    const qb_span new_tokens = split_fingerprint(pair->current.fingerprint).tokens;
    /* MariaDB's fingerprint shows only the time of the last ALTER TABLE. A partition or a cascading
     * foreign key may have been added, have deleted rows and been dropped since the last
     * comparison. */
    if (pair->log->session->dialect != &sql_postgresql ||
        !has_all_tokens(new_tokens, old_tokens, PARTITION_TOKEN)) {
        require_action(pair->plan, SYNC_TRUNCATE, MISSED_CHANGES);
        return QBR_OK;
    }
    if (has_all_tokens(old_tokens, new_tokens, PARTITION_TOKEN))
        return QBR_OK;
    qb_arena *arena = &pair->table->table.arena;
    const char *row = nullptr;
    const qbr_status status =
        sync_read_cell_from_file(pair->log, "sync/new_partition_rows.sql",
                                 SQL_VARS({"table", pair->table->table.quoted},
                                          {"known_tokens", qb_arena_copy(arena, old_tokens).data}),
                                 &row, arena, error);
    require_action(pair->plan, row ? SYNC_RESEND : SYNC_RENEW,
                   row ? "a partition that has rows was attached" : nullptr);
    return status;
}

/* Runs sync/missed.sql to find whether the triggers of an older format may have logged changes
 * incorrectly. */
static qbr_status check_old_triggers(const layout_comparison *pair, qbr_error *error)
{
    sql_session *session = pair->log->session;
    const char *query = sql_get_dialect_file(session->dialect, "sync/missed.sql");
    if (!query || pair->stored.format == SYNC_FORMAT)
        return QBR_OK;
    sql_rows rows = {.arena = &pair->table->table.arena};
    const qbr_status status = sql_fetch_rows(session, query, pair->table->vars, &rows, error);
    if (status == QBR_OK && rows.count > 0)
        require_action(pair->plan,
                       strcmp(sql_get_cell(&rows, 0, 0), "1") == 0 ? SYNC_TRUNCATE : SYNC_RESEND,
                       sql_get_cell(&rows, 0, 1));
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

qbr_status sync_plan_update(sync_log *log, const sync_capture *capture, sync_table *table,
                            sync_plan *out, qbr_error *error)
{
    qb_arena *arena = &table->table.arena;
    layout_comparison pair = {.log = log, .table = table, .plan = out};
    *out = (sync_plan){.action = SYNC_KEEP, .state = "reading", .last_key = ""};
    if (sync_read_layout(&pair.stored, capture->definition, arena, error) != QBR_OK ||
        sync_read_layout(&pair.current, table->definition, arena, error) != QBR_OK ||
        sync_check_intact(log, table->vars, &out->is_intact, error) != QBR_OK)
        return error->status;
    if (!out->is_intact || sync_has_state(capture, "changing"))
        require_action(out, SYNC_TRUNCATE, MISSED_CHANGES);
    if (compare_storage(&pair, error) != QBR_OK || compare_layouts(&pair, error) != QBR_OK)
        return error->status;
    out->tracks_open_writes = pair.stored.format == SYNC_FORMAT && out->action < SYNC_TRUNCATE;
    bool is_missed = false;
    if (out->tracks_open_writes &&
        sync_resolve_open_writes(log, table, &is_missed, error) != QBR_OK)
        return error->status;
    if (is_missed)
        require_action(out, SYNC_TRUNCATE, "a writer skipped the capture triggers");
    if (check_old_triggers(&pair, error) != QBR_OK)
        return error->status;
    require_truncation_for_condition(&pair);
    /* The encoding of `last_key` depends on the kinds of the key's columns. */
    if (out->action == SYNC_RENEW &&
        (sync_has_state(capture, "live") || has_same_key(&pair.stored, &pair.current, true))) {
        out->state = capture->state;
        out->last_key = capture->last_key;
    }
    return QBR_OK;
}

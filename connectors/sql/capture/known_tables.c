/* What the node remembers of the tables that it has synced. A capture is found by its table's name,
 * so it cannot tell that a new table is a renamed, detached, copied or restored one. */
#include "sql/capture/known_tables.h"

#include "sql/capture/column_ids.h"
#include "sql/capture/option_copies.h"
#include "sql/capture/record.h"
#include "store/catalog/sync_tables.h"

/* A row of the node that has a definition, a removed table of option_copies.h, or a capture of
 * another node. */
typedef struct known_table {
    qb_sync_table row;
    sync_layout layout;
    qb_span id; /* From get_table_id(). */
    bool is_copy;
    bool is_of_other_node;
} known_table;

static qb_sync_table make_key(const sync_log *log, const char *source)
{
    return (qb_sync_table){.destination = log->destination,
                           .database_id = (int64_t)log->database_hash,
                           .source = source};
}

/* Sets @p out to the row of the table @p source, or to only its key. */
static qbr_status find_table(const sync_log *log, const char *source, qb_sync_table *out,
                             bool *is_found, qb_arena *arena, qbr_error *error)
{
    qb_sync_table_vector rows = {0};
    *out = make_key(log, source);
    const qbr_status status =
        qb_sync_table_find(log->options.store, out, QB_MATCH_KEY, &rows, arena, error);
    *is_found = rows.count > 0;
    if (*is_found)
        *out = rows.items[0];
    QB_VECTOR_FREE(&rows);
    return status;
}

/* A table that has left a schema keeps its subject, and so may have a replica. */
qbr_status sync_find_known_table(sync_log *log, const sql_table *table, bool *is_found,
                                 qbr_error *error)
{
    qb_arena arena = {0};
    qb_sync_table_vector rows = {0};
    const qb_sync_table key =
        make_key(log, table->quoted + (table->schema ? strlen(table->schema) : 0));
    qbr_status status = qb_sync_table_find(log->options.store, &key,
                                           table->schema ? QB_MATCH_SOURCE_SUFFIX : QB_MATCH_KEY,
                                           &rows, &arena, error);
    *is_found = false;
    for (size_t i = 0; i < rows.count && status == QBR_OK && !*is_found; i++) {
        bool exists = false;
        if (strcmp(rows.items[i].source, table->quoted) != 0 &&
            sync_find_table(log, rows.items[i].source, &exists, error) == QBR_TRANSIENT)
            status = QBR_TRANSIENT;
        *is_found = !exists;
    }
    QB_VECTOR_FREE(&rows);
    qb_arena_free(&arena);
    return status;
}

qbr_status sync_read_own_options(const sync_log *log, const char *source, unsigned *out,
                                 qbr_error *error)
{
    qb_arena arena = {0};
    qb_sync_table table;
    bool is_found = false;
    const qbr_status status = find_table(log, source, &table, &is_found, &arena, error);
    *out = table.own_options;
    qb_arena_free(&arena);
    return status;
}

/* A dump that is restored into a new database has another `database_id`. */
qbr_status sync_find_widened_options(const sync_log *log, const sync_capture *capture,
                                     unsigned *out, qbr_error *error)
{
    qb_arena arena = {0};
    qb_sync_table_vector rows = {0};
    qb_store *store = log->options.store;
    const qb_sync_table key = make_key(log, capture->source);
    *out = 0;
    qbr_status status = qb_sync_table_find(store, &key, QB_MATCH_KEY, &rows, &arena, error);
    if (status == QBR_OK && rows.count == 0)
        status = qb_sync_table_find(store, &key, QB_MATCH_ANY_DATABASE, &rows, &arena, error);
    for (size_t i = 0; i < rows.count && status == QBR_OK; i++) {
        unsigned options = 0;
        if (rows.items[i].definition)
            status = sync_compare_options(rows.items[i].definition, capture->definition, &options,
                                          error);
        *out |= options;
    }
    QB_VECTOR_FREE(&rows);
    qb_arena_free(&arena);
    return status;
}

qbr_status sync_find_recorded_options(const sync_log *log, bool *is_found, qbr_error *error)
{
    qb_arena arena = {0};
    qb_sync_table_vector rows = {0};
    const qb_sync_table key = make_key(log, nullptr);
    const qbr_status status =
        qb_sync_table_find(log->options.store, &key, QB_MATCH_SELECTED, &rows, &arena, error);
    *is_found = rows.count > 0;
    QB_VECTOR_FREE(&rows);
    qb_arena_free(&arena);
    return status;
}

/* Returns an id that survives renaming the table, or an empty span. On MariaDB that is InnoDB's id.
 */
static qb_span get_table_id(const sync_log *log, qb_span column_ids, qb_span fingerprint,
                            qb_arena *arena)
{
    if (log->session->dialect == &sql_mariadb)
        return qb_span_split(&fingerprint, ';');
    const sync_column_ids ids = sync_parse_column_ids(column_ids, arena);
    return ids.count > 0 ? ids.items[0].table_id : (qb_span){0};
}

/* If the name of @p stored now denotes another table, the former table may live on under any name.
 * So its row is kept with `former_id`. */
static qbr_status keep_replaced_table(const sync_log *log, qb_sync_table stored,
                                      const sync_layout *current, qb_arena *arena, qbr_error *error)
{
    sync_layout layout = {0};
    if (sync_read_layout(&layout, stored.definition, arena, error) != QBR_OK)
        return error->status;
    const qb_span id = get_table_id(log, layout.column_ids, layout.fingerprint, arena);
    /* A definition with no selection has no column ids. */
    const char *column_ids = current->column_ids.data;
    if (!column_ids && sync_read_column_ids(log->session, current->schema.data, current->table.data,
                                            &column_ids, arena, error) != QBR_OK)
        return error->status;
    if (qb_span_equal(
            id, get_table_id(log, qb_span_from_text(column_ids), current->fingerprint, arena)))
        return arena->failed ? qb_fail_memory(error) : QBR_OK;
    /* A definition without column ids has no id, but its row still needs another key. */
    stored.former_id = id.size > 0 ? qb_arena_copy(arena, id).data : "unknown";
    return arena->failed ? qb_fail_memory(error)
                         : qb_sync_table_put(log->options.store, &stored, error);
}

/* Returns the sync_selection_option flags of the options that this run has just set for @p named,
 * which may be nullptr. */
static unsigned get_applied_options(const sync_log *log, const sync_named_table *named,
                                    unsigned own_options)
{
    if (!named || !named->is_started || named->is_recorded)
        return 0;
    if (named->is_new)
        return SYNC_OPTION_COLUMNS | SYNC_OPTION_WHERE;
    const unsigned given_options = sync_get_given_options(sync_get_run_selection(log));
    return named->is_in_table_option ? given_options : given_options & ~own_options;
}

/* Keeps the stored definition unless @p capture is given. */
static qbr_status record_table(const sync_log *log, const char *source, const sync_capture *capture,
                               qb_arena *arena, qbr_error *error)
{
    qb_sync_table stored;
    sync_layout layout = {0};
    bool is_found = false;
    if (find_table(log, source, &stored, &is_found, arena, error) != QBR_OK ||
        (capture && sync_read_layout(&layout, capture->definition, arena, error) != QBR_OK))
        return error->status;
    qb_sync_table table = stored;
    const sync_named_table *named = capture ? sync_find_named_table(log, source) : nullptr;
    if (named && named->is_in_table_option && named->is_started)
        table.own_options |= sync_get_given_options(sync_get_run_selection(log));
    if (capture)
        table.definition = sync_get_used_options(&layout) ? capture->definition : nullptr;
    if (is_found && table.own_options == stored.own_options &&
        qb_text_equal(stored.definition, table.definition))
        return QBR_OK;
    unsigned widened_options = 0;
    if (capture && sync_find_widened_options(log, capture, &widened_options, error) != QBR_OK)
        return error->status;
    /* sync_check_restored_options() then refuses the sync. */
    if (widened_options & ~get_applied_options(log, named, stored.own_options))
        return QBR_OK;
    if (capture && stored.definition &&
        keep_replaced_table(log, stored, &layout, arena, error) != QBR_OK)
        return error->status;
    return qb_sync_table_put(log->options.store, &table, error);
}

qbr_status sync_record_table(const sync_log *log, const char *source, qbr_error *error)
{
    qb_arena arena = {0};
    const qbr_status status = record_table(log, source, nullptr, &arena, error);
    qb_arena_free(&arena);
    return status;
}

static qbr_status record_named_table(sync_log *log, sync_named_table *named, qbr_error *error)
{
    const unsigned options = sync_get_given_options(sync_get_run_selection(log));
    if (!log->script && options != 0 && named->is_in_table_option && named->is_started &&
        !named->is_recorded &&
        sync_add_own_options_copy(log, named->name, options, error) != QBR_OK)
        return error->status;
    named->is_recorded = named->is_started;
    return QBR_OK;
}

qbr_status sync_record_captures(sync_log *log, qbr_error *error)
{
    qb_arena arena = {0};
    qbr_status status = QBR_OK;
    for (size_t i = 0; !log->script && sync_get_capture(log, i) && status == QBR_OK; i++) {
        const sync_capture *capture = sync_get_capture(log, i);
        qb_arena_clear(&arena);
        if (sync_is_current(capture))
            status = record_table(log, capture->source, capture, &arena, error);
    }
    for (size_t i = 0; !log->script && i < log->known_tables.count && status == QBR_OK; i++) {
        const known_table *known = &log->known_tables.items[i];
        if (known->is_copy && sync_find_current_capture(log, known->row.source))
            status = sync_write_table_copy(log, known->row.source, nullptr, 0, error);
    }
    for (size_t i = 0; i < log->named_tables.count && status == QBR_OK; i++)
        status = record_named_table(log, &log->named_tables.items[i], error);
    log->has_recorded_captures = status == QBR_OK;
    sync_discard_known_tables(log);
    qb_arena_free(&arena);
    return status;
}

qbr_status sync_copy_removed_tables(sync_log *log, qbr_error *error)
{
    qb_arena arena = {0};
    qbr_status status = QBR_OK;
    for (size_t i = 0; sync_get_capture(log, i) && status == QBR_OK; i++) {
        const sync_capture *capture = sync_get_capture(log, i);
        sync_layout layout = {0};
        unsigned own_options = 0;
        if (!sync_has_state(capture, "removed") ||
            capture != sync_find_latest_capture(log, capture->source))
            continue;
        qb_arena_clear(&arena);
        status = sync_read_layout(&layout, capture->definition, &arena, error);
        if (status == QBR_OK && sync_get_used_options(&layout) != 0 &&
            (status = sync_read_own_options(log, capture->source, &own_options, error)) == QBR_OK &&
            (status = sync_read_own_options_copy(log, capture->source, &own_options, error)) ==
                QBR_OK)
            status = sync_write_table_copy(log, capture->source, capture->definition, own_options,
                                           error);
    }
    qb_arena_free(&arena);
    return status;
}

void sync_discard_known_tables(sync_log *log)
{
    QB_VECTOR_FREE(&log->known_tables);
    qb_arena_free(&log->known_table_arena);
    log->has_known_tables = log->has_tables_of_registry = false;
    log->checked_schema_hash = 0;
}

static qbr_status load_known_tables(sync_log *log, qbr_error *error)
{
    qb_arena *arena = &log->known_table_arena;
    qb_sync_table_vector rows = {0};
    const qb_sync_table key = make_key(log, nullptr);
    sync_discard_known_tables(log);
    qbr_status status =
        qb_sync_table_find(log->options.store, &key, QB_MATCH_SELECTED, &rows, arena, error);
    for (size_t i = 0; i < rows.count && status == QBR_OK; i++) {
        known_table known = {.row = rows.items[i]};
        status = sync_read_layout(&known.layout, known.row.definition, arena, error);
        known.id = get_table_id(log, known.layout.column_ids, known.layout.fingerprint, arena);
        QB_VECTOR_ADD(&log->known_tables, known);
    }
    QB_VECTOR_FREE(&rows);
    if (status == QBR_OK && (log->known_tables.failed || arena->failed))
        status = qb_fail_memory(error);
    log->has_known_tables = status == QBR_OK;
    return status;
}

/* Adds the removed tables that the registry has a copy of. Also adds the tables that other nodes
 * sync with an option to a queue of the same name, since this node may replace one of those. */
static qbr_status load_tables_of_registry(sync_log *log, qbr_error *error)
{
    enum {
        DESTINATION,
        SOURCE,
        DEFINITION,
        OWN_OPTIONS
    };
    qb_arena *arena = &log->known_table_arena;
    sql_rows rows = {.arena = arena};
    bool has_registry = false;
    qbr_status status = sync_find_table(log, log->registry, &has_registry, error);
    if (status == QBR_OK && has_registry)
        status = sql_fetch_rows(
            log->session,
            "SELECT destination, source, definition, CASE state WHEN 'former' THEN reached END "
            "FROM {registry} "
            "WHERE state NOT IN ('counter', 'schema', 'own', 'retired', 'removed') AND (state = "
            "'former') "
            "= (destination = {:destination})",
            SQL_VARS({"registry", log->registry}, {"destination", log->destination}), &rows, error);
    for (size_t i = 0; i < rows.count && status == QBR_OK; i++) {
        int64_t own_options = 0;
        known_table known = {.row = make_key(log, sql_get_cell(&rows, i, SOURCE))};
        known.is_copy =
            qb_span_to_int(qb_span_from_text(sql_get_cell(&rows, i, OWN_OPTIONS)), &own_options);
        known.is_of_other_node = !known.is_copy;
        known.row.own_options = (unsigned)own_options;
        qbr_error ignored; /* The other node may write a newer format. */
        if (!qb_text_equal(strchr(sql_get_cell(&rows, i, DESTINATION), '/'),
                           strchr(log->destination, '/')) ||
            sync_read_layout(&known.layout, sql_get_cell(&rows, i, DEFINITION), arena, &ignored) !=
                QBR_OK ||
            sync_get_used_options(&known.layout) == 0)
            continue;
        if (known.is_copy)
            known.id = get_table_id(log, known.layout.column_ids, known.layout.fingerprint, arena);
        QB_VECTOR_ADD(&log->known_tables, known);
    }
    QB_VECTOR_FREE(&rows.cells);
    if (status == QBR_OK && (log->known_tables.failed || arena->failed))
        status = qb_fail_memory(error);
    log->has_tables_of_registry = status == QBR_OK;
    return status;
}

/* A table, and the sync_selection_option flags of the options that it need not take from a known
 * table. */
typedef struct table_check {
    sync_table *table;
    sync_option_sources sources;
    bool is_new;
} table_check;

/* A new table is similar if it has the name, the id or two thirds of the column names of @p known.
 * Any other needs the id, which SQLite can reuse, and so there the column names too. */
static bool is_similar(const sync_log *log, const table_check *check, const known_table *known,
                       qb_arena *arena)
{
    const sync_layout *layout = &known->layout;
    const sync_table *table = check->table;
    const qb_span column_ids = qb_span_from_text(table->column_ids);
    const sync_column_ids ids = sync_parse_column_ids(column_ids, arena);
    const qb_span id = get_table_id(log, column_ids, qb_span_from_text(table->fingerprint), arena);
    size_t shared_count = 0;
    for (size_t i = 0; i < layout->column_count; i++)
        if (sync_find_column_id(ids, layout->columns[i].name) < ids.count)
            shared_count++;
    const bool shares_columns = 3 * shared_count >= 2 * layout->column_count;
    const bool has_same_id = id.size > 0 && known->row.database_id == (int64_t)log->database_hash &&
                             qb_span_equal(id, known->id);
    if (!check->is_new)
        return has_same_id && (shares_columns || log->session->dialect != &sql_sqlite);
    return shares_columns || has_same_id ||
           qb_span_equal_fold(layout->table, qb_span_from_text(table->table.name));
}

static bool has_unlisted_column(sql_table *table, qb_span sent_columns)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (!record_contains(sent_columns, table->columns[i].name, &table->arena))
            return true;
    return false;
}

static qbr_status check_against_table(sync_log *log, const table_check *check,
                                      const known_table *known, qb_arena *arena, qbr_error *error)
{
    sync_table *table = check->table;
    const bool is_same_table =
        !known->row.former_id && strcmp(known->row.source, table->table.quoted) == 0;
    if (known->is_of_other_node ? !check->is_new || !is_same_table
                                : !check->is_new && is_same_table)
        return QBR_OK;
    unsigned options = sync_get_used_options(&known->layout) & ~check->sources.own_options &
                       ~(check->sources.schema_options & ~known->row.own_options);
    if (options != 0 && !has_unlisted_column(&table->table, known->layout.sent_columns))
        options &= ~(unsigned)SYNC_OPTION_COLUMNS;
    if (options != 0 && !table->column_ids && sync_read_table_ids(log, table, error) != QBR_OK)
        return error->status;
    if (options == 0 || !is_similar(log, check, known, arena))
        return arena->failed || table->table.arena.failed ? qb_fail_memory(error) : QBR_OK;
    const char *names = sync_get_option_names(options);
    if (known->is_of_other_node)
        (void)qb_fail(error, QBR_FAILED,
                      "another node syncs this table with %s to a queue of the same name", names);
    else if (is_same_table)
        (void)qb_fail(error, QBR_FAILED, "an earlier sync of this table had %s", names);
    else
        (void)qb_fail(error, QBR_FAILED,
                      "this may be a copy or a new name of table %s, which was synced with %s",
                      known->row.source, names);
    qb_error_set_hint(error,
                      "sync it once with --table and %s; --columns '*' and --where true send "
                      "everything",
                      names);
    return QBR_FAILED;
}

static qbr_status check_table(sync_log *log, const table_check *check, qbr_error *error)
{
    qb_arena scratch = {0};
    qbr_status status = log->has_known_tables ? QBR_OK : load_known_tables(log, error);
    if (status == QBR_OK && check->is_new && !log->has_tables_of_registry)
        status = load_tables_of_registry(log, error);
    for (size_t i = 0; i < log->known_tables.count && status == QBR_OK; i++) {
        qb_arena_clear(&scratch);
        status = check_against_table(log, check, &log->known_tables.items[i], &scratch, error);
    }
    qb_arena_free(&scratch);
    return status;
}

qbr_status sync_check_new_table(sync_log *log, sync_table *table, sync_option_sources sources,
                                qbr_error *error)
{
    /* An earlier job may have crashed before it recorded a capture. */
    if (!log->has_recorded_captures && sync_record_captures(log, error) != QBR_OK)
        return error->status;
    const qbr_status status = check_table(log, &(table_check){table, sources, true}, error);
    sync_named_table *named = sync_find_named_table(log, table->table.quoted);
    if (named)
        named->is_new = status == QBR_OK;
    return status;
}

/* Returns the sync_selection_option flags of the options of @p known that @p table would not
 * enforce. @p stored is the layout of its capture. */
static unsigned find_bypassed_options(const sync_layout *known, const sync_layout *stored,
                                      sync_table *table)
{
    const qb_span columns = qb_span_from_text(table->sent_columns);
    unsigned options = 0;
    if (!qb_span_equal(known->sent_columns, stored->sent_columns) &&
        sync_has_extra_column(columns, known->sent_columns, &table->table.arena) &&
        has_unlisted_column(&table->table, known->sent_columns))
        options |= SYNC_OPTION_COLUMNS;
    if (!qb_span_equal(known->condition, stored->condition) &&
        !sync_has_same_condition(known, table))
        options |= SYNC_OPTION_WHERE;
    return options & sync_get_used_options(known);
}

/* Returns the OID of the key's constraint in a PostgreSQL fingerprint. */
static qb_span get_key_id(qb_span fingerprint)
{
    qb_span tokens = qb_span_split(&fingerprint, ';');
    qb_span_split(&tokens, '#');
    return tokens;
}

/* Sets @p is_renamed if @p table, which has the id of @p known, is not the table that the layout
 * @p stored of its capture describes. SQLite reassigns ids, but its triggers follow a renaming. */
static qbr_status detect_renaming(sync_log *log, sync_table *table, const sync_layout *stored,
                                  const known_table *known, bool *is_renamed, qbr_error *error)
{
    qb_arena *arena = &table->table.arena;
    const qb_span stored_id = get_table_id(log, stored->column_ids, stored->fingerprint, arena);
    if (log->session->dialect != &sql_sqlite) {
        *is_renamed = stored_id.size > 0
                          ? !qb_span_equal(stored_id, known->id)
                          : !qb_span_equal(get_key_id(stored->fingerprint),
                                           get_key_id(qb_span_from_text(table->fingerprint)));
        return QBR_OK;
    }
    char known_trigger[SYNC_NAME_SIZE];
    const char *row = nullptr;
    sync_format_trigger_name(log, known->row.source, known_trigger);
    const qbr_status status =
        sync_read_cell_from_file(log, "sync/moved_triggers.sql",
                                 SQL_VARS({"name", table->table.name}, {"trigger", table->trigger},
                                          {"known_trigger", known_trigger}),
                                 &row, arena, error);
    *is_renamed = row != nullptr;
    return status;
}

static qbr_status fail_renamed_table(const known_table *known, unsigned options, qbr_error *error)
{
    const char *names = sync_get_option_names(options);
    (void)qb_fail(error, QBR_FAILED,
                  "this was table %s, whose %s excluded data that the options of this name could "
                  "reveal",
                  known->row.source, names);
    qb_error_set_hint(error,
                      "undo the renaming, or confirm by running the sync once with --table, "
                      "--resnapshot and %s",
                      names);
    return QBR_FAILED;
}

qbr_status sync_check_renamed_table(sync_log *log, sync_table *table, const sync_layout *stored,
                                    unsigned given_options, qbr_error *error)
{
    qb_arena *arena = &table->table.arena;
    const unsigned confirmed_options = log->options.resnapshot ? given_options : 0;
    if (!log->has_known_tables && load_known_tables(log, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < log->known_tables.count; i++) {
        const known_table *known = &log->known_tables.items[i];
        bool is_renamed = false;
        const unsigned options = find_bypassed_options(&known->layout, stored, table);
        if (known->is_of_other_node || (options & ~confirmed_options) == 0 ||
            strcmp(known->row.source, table->table.quoted) == 0)
            continue;
        if (!table->column_ids && sync_read_table_ids(log, table, error) != QBR_OK)
            return error->status;
        qb_arena scratch = {0};
        const bool has_same_id = is_similar(log, &(table_check){.table = table}, known, &scratch);
        arena->failed |= scratch.failed;
        qb_arena_free(&scratch);
        if (has_same_id && detect_renaming(log, table, stored, known, &is_renamed, error) != QBR_OK)
            return error->status;
        if (is_renamed)
            return fail_renamed_table(known, options, error);
    }
    return arena->failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status sync_check_replaced_table(sync_log *log, sync_table *table, unsigned own_options,
                                     qbr_error *error)
{
    const sync_option_sources sources = {.own_options = own_options,
                                         .schema_options = sync_get_given_options((sync_selection){
                                             table->sent_columns, table->condition})};
    return check_table(log, &(table_check){table, sources, false}, error);
}

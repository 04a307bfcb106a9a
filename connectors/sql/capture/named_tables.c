/* The tables that a run names, and what happens if one of them cannot be synced. A table of
 * --schema can appear or change at any time, so it must not stop the others. */
#include "sql/capture/log.h"

#include <stdio.h>

#include "sql/capture/known_tables.h"
#include "sql/capture/option_changes.h"
#include "sql/capture/selection.h"

enum {
    /* For the names in one error message. The warnings have the rest. */
    MAX_NAME_LIST_SIZE = 400
};

sync_named_table *sync_find_named_table(const sync_log *log, const char *quoted)
{
    for (size_t i = 0; i < log->named_tables.count; i++)
        if (strcmp(log->named_tables.items[i].name, quoted) == 0)
            return &log->named_tables.items[i];
    return nullptr;
}

void sync_free_named_tables(sync_log *log)
{
    QB_VECTOR_FREE(&log->named_tables);
    qb_arena_free(&log->name_arena);
}

static bool is_in_table_option(const sync_log *log, const char *name)
{
    for (const char *const *listed = log->options.tables; *listed; listed++)
        if (strcmp(*listed, name) == 0)
            return true;
    return false;
}

qbr_status sync_list_named_tables(sync_log *log, qbr_error *error)
{
    qb_arena arena = {0};
    sync_name_vector names = {0};
    typeof(log->named_tables) tables = {0};
    for (const char *const *name = log->options.tables; *name; name++)
        QB_VECTOR_ADD(&names, *name);
    const size_t option_count = names.count;
    qbr_status status = sync_list_schema_tables(log, &names, &arena, error);
    for (size_t i = 0; i < names.count && status == QBR_OK; i++) {
        if (i >= option_count && is_in_table_option(log, names.items[i]))
            continue;
        const sync_named_table *known = sync_find_named_table(log, names.items[i]);
        sync_named_table table = known ? *known : (sync_named_table){0};
        table.name = names.items[i];
        table.is_required = table.is_in_table_option = i < option_count;
        table.skip_reason = qb_arena_copy_text(&arena, table.skip_reason);
        QB_VECTOR_ADD(&tables, table);
    }
    if (status == QBR_OK && (names.failed || tables.failed || arena.failed))
        status = qb_fail_memory(error);
    QB_VECTOR_FREE(&names);
    if (status != QBR_OK) {
        QB_VECTOR_FREE(&tables);
        qb_arena_free(&arena);
        return status;
    }
    sync_free_named_tables(log);
    log->named_tables = tables;
    log->name_arena = arena;
    return sync_check_unlisted_tables(log, error);
}

static void skip_table(sync_log *log, sync_named_table *table, bool is_first_setup,
                       const qbr_error *reason)
{
    if (table->skip_reason && strcmp(table->skip_reason, reason->message) == 0)
        return;
    table->skip_reason = qb_arena_copy_text(&log->name_arena, reason->message);
    char line[sizeof reason->message + sizeof reason->hint + 100];
    snprintf(line, sizeof line, "%s%s%s%s", is_first_setup ? "" : "skipping ", reason->message,
             reason->hint[0] ? "; " : "", reason->hint);
    log->options.warn(log->options.context, line);
}

qbr_status sync_check_skipped_tables(const sync_log *log, qbr_error *error)
{
    qb_buffer names = {0};
    size_t count = 0;
    size_t listed_count = 0;
    for (size_t i = 0; i < log->named_tables.count; i++) {
        const sync_named_table *table = &log->named_tables.items[i];
        if (!table->skip_reason)
            continue;
        count++;
        if (names.size < MAX_NAME_LIST_SIZE)
            qb_buffer_printf(&names, "%s%s", listed_count++ > 0 ? ", " : "", table->name);
    }
    if (count == 0)
        return QBR_OK;
    if (listed_count < count)
        qb_buffer_printf(&names, " and %zu more", count - listed_count);
    (void)qb_fail(error, QBR_FAILED, "%zu table%s of schema \"%s\" cannot be synced: %s", count,
                  count > 1 ? "s" : "", log->options.schema, qb_buffer_get_text(&names));
    qb_error_set_hint(error, "fix the cause that each warning gives, or name the other tables with "
                             "--table in place of --schema");
    qb_buffer_free(&names);
    return QBR_FAILED;
}

static qbr_status visit_listed_tables(sync_log *log, bool is_first_setup,
                                      sync_named_table_fn *visit, void *context, qbr_error *error)
{
    sync_discard_known_tables(log); /* Another job may have recorded a table. */
    for (size_t i = 0; i < log->named_tables.count; i++) {
        sync_named_table *table = &log->named_tables.items[i];
        const qbr_status status = visit(log, table, context, error);
        if (status != QBR_OK && (status != QBR_FAILED || table->is_required))
            return status;
        if (status == QBR_FAILED && !sync_may_skip_table(log, table->name, error))
            return error->status;
        /* A table that is not found was dropped after it was listed. */
        if (status == QBR_OK || error->cause == QBR_CAUSE_NOT_FOUND)
            table->skip_reason = nullptr;
        else
            skip_table(log, table, is_first_setup, error);
    }
    (void)qb_error_set_status(error, QBR_OK);
    return is_first_setup ? sync_check_skipped_tables(log, error) : QBR_OK;
}

qbr_status sync_visit_named_tables(sync_log *log, bool is_first_setup, sync_named_table_fn *visit,
                                   void *context, qbr_error *error)
{
    return sync_list_named_tables(log, error) == QBR_OK
               ? visit_listed_tables(log, is_first_setup, visit, context, error)
               : error->status;
}

qbr_status sync_start_named_tables(sync_log *log, sync_named_table_fn *start, void *context,
                                   qbr_error *error)
{
    qbr_error record_error;
    if (sync_list_named_tables(log, error) != QBR_OK ||
        sync_store_schema_selection(log, error) != QBR_OK)
        return error->status;
    const qbr_status status = visit_listed_tables(log, false, start, context, error);
    /* The tables that were started before a failure stay started. */
    if (sync_record_captures(log, &record_error) == QBR_OK || status != QBR_OK)
        return status;
    *error = record_error;
    return error->status;
}

void sync_report_unnamed_table(const sync_log *log, const char *quoted)
{
    qb_buffer line = {0};
    qb_buffer_printf(&line,
                     "table %s is not named, but still feeds queue \"%s\"; to send its pending "
                     "changes and stop that, run: qbridge sync --db URL --to %s --remove --table '",
                     quoted, log->options.queue, log->options.queue);
    for (const char *cursor = quoted; *cursor; cursor++) {
        if (*cursor == '\'')
            qb_buffer_add_text(&line, "'\\'");
        qb_buffer_add_char(&line, *cursor);
    }
    qb_buffer_add_char(&line, '\'');
    log->options.warn(log->options.context, qb_buffer_get_text(&line));
    qb_buffer_free(&line);
}

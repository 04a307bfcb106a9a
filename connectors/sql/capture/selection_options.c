#include "sql/capture/selection_options.h"

#include "sql/capture/record.h"

qbr_status sync_compare_options(const char *reference, const char *definition, unsigned *out,
                                qbr_error *error)
{
    qb_arena arena = {0};
    sync_layout expected = {0};
    sync_layout actual = {0};
    *out = 0;
    qbr_status status = sync_read_layout(&expected, reference, &arena, error);
    if (status == QBR_OK)
        status = sync_read_layout(&actual, definition, &arena, error);
    if (status == QBR_OK &&
        sync_has_extra_column(actual.sent_columns, expected.sent_columns, &arena))
        *out |= SYNC_OPTION_COLUMNS;
    if (expected.condition.data && !qb_span_equal(expected.condition, actual.condition))
        *out |= SYNC_OPTION_WHERE;
    if (arena.failed)
        status = qb_fail_memory(error);
    qb_arena_free(&arena);
    return status;
}

bool sync_is_keyword(const char *option, const char *keyword)
{
    return qb_span_equal_fold(qb_span_trim(qb_span_from_text(option)), qb_span_from_text(keyword));
}

qb_span sync_parse_column_list(const sync_layout *stored, const char *list, qb_arena *arena)
{
    if (!list || sync_is_keyword(list, "*"))
        return (qb_span){0};
    qb_buffer record = {0};
    while (list) {
        bool is_quoted = false;
        const qb_span name = qb_span_from_text(sql_parse_name(&list, ',', &is_quoted, arena));
        const size_t index = qb_column_find(stored->columns, stored->column_count, name);
        record_add(&record, index < stored->column_count ? stored->columns[index].name : name);
    }
    return qb_span_from_text(qb_arena_take_text(arena, &record));
}

/* `sync --status` shows the resolved condition, so that is accepted too. */
bool sync_is_stored_condition(const sync_log *log, const sync_layout *stored, const char *where)
{
    const sql_dialect *dialect = log->session->dialect;
    if (!where || sync_is_keyword(where, "true"))
        return !stored->condition.data;
    return sync_have_same_tokens(dialect, stored->given_condition, qb_span_from_text(where)) ||
           sync_have_same_tokens(dialect, stored->condition, qb_span_from_text(where));
}

sync_selection sync_override_selection(sync_selection selection, sync_selection overrides)
{
    return (sync_selection){overrides.columns ? overrides.columns : selection.columns,
                            overrides.where ? overrides.where : selection.where};
}

sync_selection sync_remove_clearing_options(sync_selection selection)
{
    return (sync_selection){sync_is_keyword(selection.columns, "*") ? nullptr : selection.columns,
                            sync_is_keyword(selection.where, "true") ? nullptr : selection.where};
}

unsigned sync_get_given_options(sync_selection selection)
{
    return (selection.columns ? SYNC_OPTION_COLUMNS : 0U) |
           (selection.where ? SYNC_OPTION_WHERE : 0U);
}

const char *sync_get_option_names(unsigned options)
{
    if (options == SYNC_OPTION_COLUMNS)
        return "--columns";
    return options == SYNC_OPTION_WHERE ? "--where" : "--columns and --where";
}

unsigned sync_get_used_options(const sync_layout *layout)
{
    return sync_get_given_options(
        (sync_selection){layout->sent_columns.data, layout->condition.data});
}

bool sync_has_extra_column(qb_span columns, qb_span allowed, qb_arena *arena)
{
    if (!allowed.data || !columns.data)
        return allowed.data != nullptr;
    qb_span_vector names = {0};
    bool is_found = !record_read(columns, &names, arena);
    for (size_t i = 0; i < names.count && !is_found; i++)
        is_found = !record_contains(allowed, names.items[i], arena);
    QB_VECTOR_FREE(&names);
    return is_found;
}

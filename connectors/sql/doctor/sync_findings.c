#include "sql/doctor/sync_findings.h"

#include <strings.h>

void sync_report_finding(sync_doctor *doctor, const char *check, sql_severity severity)
{
    /* A truncated command must not be suggested. */
    doctor->options.report(doctor->options.context, check, severity,
                           doctor->message.failed ? "out of memory"
                                                  : qb_buffer_get_text(&doctor->message),
                           doctor->hint.failed ? "" : qb_buffer_get_text(&doctor->hint));
    qb_buffer_free(&doctor->message);
    qb_buffer_free(&doctor->hint);
}

void sync_report_failure(sync_doctor *doctor, const char *check, const qbr_error *error)
{
    doctor->options.report(doctor->options.context, check, SQL_SEVERITY_WARNING, error->message,
                           error->hint);
}

bool sync_is_of_this_node(const sync_doctor *doctor, const sync_entry *entry)
{
    return doctor->options.node_id && strcasecmp(doctor->options.node_id, entry->node) == 0;
}

void sync_add_subject(sync_doctor *doctor, const sync_entry *entry)
{
    qb_buffer_printf(&doctor->message, "the sync to queue \"%s\"", entry->queue);
    if (!sync_is_of_this_node(doctor, entry))
        qb_buffer_printf(&doctor->message, " of node %s", entry->node);
}

void sync_add_argument(sync_doctor *doctor, const char *argument)
{
    static const char unquoted[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:@";
    const bool needs_quotes = !argument[0] || argument[strspn(argument, unquoted)];
    qb_buffer_add_text(&doctor->hint, needs_quotes ? " '" : " ");
    for (; *argument; argument++) {
        if (*argument == '\'')
            qb_buffer_add_text(&doctor->hint, "'\\''");
        else
            qb_buffer_add_char(&doctor->hint, *argument);
    }
    qb_buffer_add_text(&doctor->hint, needs_quotes ? "'" : "");
}

static void add_option(sync_doctor *doctor, const char *option, const char *value)
{
    sync_add_argument(doctor, option);
    sync_add_argument(doctor, value);
}

void sync_add_command(sync_doctor *doctor, const char *words)
{
    qb_buffer_printf(&doctor->hint, "qbridge %s", words);
    if (doctor->options.node_directory)
        add_option(doctor, "--node", doctor->options.node_directory);
}

static bool is_first_of_table(const sync_entry *entry, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (strcmp(entry->captures.items[i].source, entry->captures.items[index].source) == 0)
            return false;
    return true;
}

/* A removal finds a dropped table only by its unquoted name. */
static const char *get_table_argument(sync_inventory *inventory, const sync_capture *capture)
{
    sql_table table = {0};
    sync_layout layout = {0};
    qbr_error error;
    const bool is_dropped =
        sql_table_find(inventory->session, capture->source, &table, &error) != QBR_OK &&
        error.cause == QBR_CAUSE_NOT_FOUND;
    sql_table_free(&table);
    if (!is_dropped ||
        sync_read_layout(&layout, capture->definition, &inventory->arena, &error) != QBR_OK)
        return capture->source;
    return qb_arena_copy(&inventory->arena, layout.table).data;
}

void sync_add_removal_command(sync_doctor *doctor, const sync_entry *entry)
{
    sync_add_command(doctor, "sync --remove --allow-loss");
    add_option(doctor, "--db", doctor->inventory.session->connection->address);
    add_option(doctor, "--to", entry->queue);
    if (!sync_is_of_this_node(doctor, entry))
        add_option(doctor, "--of-node", entry->node);
    for (size_t i = 0; i < entry->captures.count; i++)
        if (is_first_of_table(entry, i))
            add_option(doctor, "--table",
                       get_table_argument(&doctor->inventory, &entry->captures.items[i]));
}

/* The sync's own command may have options that are not stored, such as --subject. */
void sync_add_resume_hint(sync_doctor *doctor, const sync_entry *entry)
{
    qb_buffer_printf(&doctor->hint,
                     "run that sync again%s, or to uninstall it and discard its backlog, run: ",
                     sync_is_of_this_node(doctor, entry) ? "" : " on its node");
    sync_add_removal_command(doctor, entry);
}

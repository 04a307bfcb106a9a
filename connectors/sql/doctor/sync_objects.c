/* Checks the triggers, logs and publications that syncs have installed. */
#include "sql/doctor/sync_findings.h"

#include "sql/status/query.h"

/* A log's name is a prefix and a hash. The name of an object of one table continues with another
 * hash: see sync_format_trigger_name(). */
enum {
    LOG_NAME_LENGTH = 24,
    TABLE_HASH_LENGTH = 12
};

/* The columns of status/objects.sql. */
enum {
    OBJECT_SCHEMA,
    OBJECT_NAME,
    OBJECT_DROP_STATEMENT,
    OBJECT_IS_CASCADED
};

/* The columns of status/definers.sql. */
enum {
    DEFINER_NAME,
    DEFINER_ACCOUNT,
    DEFINER_GRANT
};

/* A @p schema of nullptr matches any. */
static bool matches_schema(const char *schema, const char *registry_schema)
{
    return !schema || strcmp(schema, registry_schema) == 0;
}

static bool is_registry_unreadable(const sync_inventory *inventory, const char *schema)
{
    for (size_t i = 0; i < inventory->unreadable_registries.count; i++)
        if (matches_schema(schema, inventory->unreadable_registries.items[i].schema))
            return true;
    return false;
}

static const sync_entry *find_entry(const sync_inventory *inventory, const char *schema,
                                    const char *object_name)
{
    for (size_t i = 0; i < inventory->entries.count; i++) {
        const sync_entry *entry = &inventory->entries.items[i];
        if (matches_schema(schema, entry->schema) &&
            strncmp(entry->name, object_name, LOG_NAME_LENGTH) == 0)
            return entry;
    }
    return nullptr;
}

/* Whether the object belongs to the whole log of @p entry, or to one of its tables. */
static bool is_used_by_entry(const sync_entry *entry, const char *object_name)
{
    const char *suffix = object_name + LOG_NAME_LENGTH;
    if (suffix[0] != '_' || strspn(suffix + 1, "0123456789abcdef") < TABLE_HASH_LENGTH)
        return true;
    sync_log log = {0};
    memcpy(log.name, entry->name, LOG_NAME_LENGTH);
    for (size_t i = 0; i < entry->captures.count; i++) {
        char trigger[SYNC_NAME_SIZE];
        sync_format_trigger_name(&log, entry->captures.items[i].source, trigger);
        if (qb_span_starts_with(qb_span_from_text(object_name), trigger))
            return true;
    }
    return false;
}

void sync_check_orphans(sync_doctor *doctor)
{
    sync_inventory *inventory = &doctor->inventory;
    sql_rows rows = {.arena = &inventory->arena};
    qbr_error error;
    if (status_fetch_catalog(inventory->session, "status/objects.sql", nullptr, &rows, &error) !=
        QBR_OK)
        sync_report_failure(doctor, "orphans", &error);
    for (size_t i = 0; i < rows.count; i++) {
        const char *schema = sql_get_cell(&rows, i, OBJECT_SCHEMA);
        const char *name = sql_get_cell(&rows, i, OBJECT_NAME);
        const sync_entry *entry = find_entry(inventory, schema, name);
        if (entry ? is_used_by_entry(entry, name)
                  : is_registry_unreadable(inventory, schema) ||
                        status_get_number(&rows, i, OBJECT_IS_CASCADED) == 1)
            continue;
        if (doctor->hint.size == 0) {
            qb_buffer_printf(&doctor->message,
                             "objects of a sync, such as %s, have no row in " SYNC_REGISTRY
                             ", as after restoring a schema dump, so no sync uses or removes them",
                             name);
            qb_buffer_add_text(&doctor->hint, "unless a sync is being set up right now, run:");
        }
        qb_buffer_printf(&doctor->hint, " %s;", sql_get_cell(&rows, i, OBJECT_DROP_STATEMENT));
    }
    if (doctor->message.size > 0)
        sync_report_finding(doctor, "orphans", SQL_SEVERITY_WARNING);
    QB_VECTOR_FREE(&rows.cells);
}

/* Checks the definer in the rows from @p first_row up to @p end_row. A locked account cannot log
 * in, and can still be a definer. */
static void check_definer(sync_doctor *doctor, const sync_entry *entry, const sql_rows *definers,
                          size_t first_row, size_t end_row)
{
    const char *account = sql_get_cell(definers, first_row, DEFINER_ACCOUNT);
    sql_rows rows = {.arena = &doctor->inventory.arena};
    qbr_error error;
    if (status_fetch_catalog(doctor->inventory.session, "status/account.sql",
                             SQL_VARS({"definer", sql_get_cell(definers, first_row, DEFINER_NAME)}),
                             &rows, &error) != QBR_OK) {
        qb_error_add_prefix(
            &error, "cannot check that %s, the definer of a sync's triggers, exists", account);
        qb_error_set_hint(&error, "run doctor as that user, or as one that may read mysql.user");
        sync_report_failure(doctor, "triggers", &error);
    } else if (rows.count == 0) {
        qb_buffer_printf(&doctor->message, "user %s, the definer of the triggers of ", account);
        sync_add_subject(doctor, entry);
        qb_buffer_add_text(&doctor->message, ", no longer exists, so writes to their tables fail");
        qb_buffer_add_text(
            &doctor->hint,
            sql_format_template(
                "as an administrator, run: CREATE USER {account} ACCOUNT LOCK;"
                " GRANT INSERT ON {schema}.{log} TO {account};"
                " GRANT INSERT ON {schema}.{log}_gap TO {account};",
                SQL_VARS({"account", account}, {"schema", entry->schema}, {"log", entry->name}),
                &doctor->inventory.arena));
        for (size_t i = first_row; i < end_row; i++)
            qb_buffer_printf(&doctor->hint, " %s", sql_get_cell(definers, i, DEFINER_GRANT));
        sync_report_finding(doctor, "triggers", SQL_SEVERITY_ERROR);
    }
    QB_VECTOR_FREE(&rows.cells);
}

void sync_check_definers(sync_doctor *doctor, const sync_entry *entry)
{
    sql_rows rows = {.arena = &doctor->inventory.arena};
    qbr_error error;
    if (status_fetch_catalog(doctor->inventory.session, "status/definers.sql",
                             SQL_VARS({"log_name", entry->name}), &rows, &error) != QBR_OK)
        sync_report_failure(doctor, "triggers", &error);
    for (size_t first_row = 0, end_row = 0; first_row < rows.count; first_row = end_row) {
        while (end_row < rows.count && strcmp(sql_get_cell(&rows, end_row, DEFINER_NAME),
                                              sql_get_cell(&rows, first_row, DEFINER_NAME)) == 0)
            end_row++;
        check_definer(doctor, entry, &rows, first_row, end_row);
    }
    QB_VECTOR_FREE(&rows.cells);
}

#include "sql/core/driver.h"

#include <stdio.h>

static const sql_error_rule standard_rules[] = {
    {"23505", 0, QBR_ITEM, QBR_CAUSE_EXISTS},
    {"21", 0, QBR_ITEM, QBR_CAUSE_OTHER},      /* cardinality */
    {"22", 0, QBR_ITEM, QBR_CAUSE_OTHER},      /* data */
    {"23", 0, QBR_ITEM, QBR_CAUSE_OTHER},      /* constraint */
    {"27", 0, QBR_ITEM, QBR_CAUSE_OTHER},      /* triggered change */
    {"44", 0, QBR_ITEM, QBR_CAUSE_OTHER},      /* check option */
    {"45", 0, QBR_ITEM, QBR_CAUSE_OTHER},      /* raised by a trigger */
    {"40", 0, QBR_TRANSIENT, QBR_CAUSE_OTHER}, /* deadlock, serialization */
    {"HYT", 0, QBR_TRANSIENT, QBR_CAUSE_OTHER},
    {"08", 0, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED},
    {0},
};

const sql_error_rule *sql_find_rule(const sql_error_rule *rules, const char *state, int native_code)
{
    for (const sql_error_rule *rule = rules; rule && rule->state; rule++)
        if (qb_span_starts_with(qb_span_from_text(state), rule->state) &&
            (rule->native_code == 0 || rule->native_code == native_code))
            return rule;
    return nullptr;
}

static const sql_error_rule *find_dialect_rule(const sql_dialect *dialect, const char *state,
                                               int native_code)
{
    static const sql_error_rule item_error = {"", 0, QBR_ITEM, QBR_CAUSE_OTHER};
    for (const sql_code_range *range = dialect->item_error_ranges; range && range->first; range++)
        if (native_code >= range->first && native_code <= range->last)
            return &item_error;
    return sql_find_rule(dialect->errors, state, native_code);
}

qbr_status sql_check_warning(sql_connection *connection, const char *state, int native_code,
                             qbr_error *error)
{
    /* Success, a message such as that of PRINT, NULL in an aggregate, and an adjusted attribute. */
    static const sql_error_rule harmless_warnings[] = {
        {.state = "00"}, {.state = "01000"}, {.state = "01003"}, {.state = "01S02"}, {0}};
    const sql_dialect *dialect = connection->dialect;
    if (dialect->warnings_are_notices) {
        connection->has_warning |= qb_span_starts_with(qb_span_from_text(state), "01");
        return QBR_OK;
    }
    const bool is_server_error = connection->has_errors_in_warnings && native_code != 0;
    if (!is_server_error && sql_find_rule(harmless_warnings, state, native_code))
        return QBR_OK;
    return sql_classify_error(connection, state, native_code, error);
}

qbr_status sql_classify_error(sql_connection *connection, const char *state, int native_code,
                              qbr_error *error)
{
    const sql_error_rule *rule = find_dialect_rule(connection->dialect, state, native_code);
    if (!rule)
        rule = sql_find_rule(standard_rules, state, native_code);
    connection->native_code = native_code;
    snprintf(connection->state, sizeof connection->state, "%s", state);
    if (rule && rule->cause == QBR_CAUSE_DISCONNECTED)
        return sql_fail_connection_lost(connection, error);
    /* An unclassified error stops the job, which cannot lose data. */
    error->cause = rule ? rule->cause : QBR_CAUSE_OTHER;
    return qb_error_set_status(error, rule ? rule->status : QBR_FAILED);
}

qbr_status sql_fail_connection_lost(sql_connection *connection, qbr_error *error)
{
    connection->is_broken = true;
    qb_error_add_prefix(error, "the connection to the database was lost");
    error->cause = QBR_CAUSE_DISCONNECTED;
    return qb_error_set_status(error, QBR_TRANSIENT);
}

bool sql_on_integer_row(void *number, const qb_span *cells, size_t count)
{
    return count > 0 && qb_span_to_int(cells[0], number);
}

uint64_t sql_hash_cells(const qb_span *cells, size_t count, uint64_t seed)
{
    for (size_t i = 0; i < count; i++)
        seed = qb_span_hash(cells[i], seed);
    return seed;
}

/* libpq gives no SQLSTATE for connection errors. */
bool sql_is_login_error(const char *message)
{
    static const char *const substrings[] = {
        "password",         "pg_hba.conf",  "does not exist",      "Access denied",
        "Unknown database", "Login failed", "Cannot open database"};
    for (size_t i = 0; i < QB_COUNT(substrings); i++)
        if (strstr(message, substrings[i]))
            return true;
    return false;
}

/* PostgreSQL reports "Key (a, b)=(1, 2)" or "Failing row contains (1, ...", and MariaDB "entry
 * '1'". */
qb_span sql_parse_failed_value(const char *message, qb_span *column)
{
    static const char *const prefixes[] = {")=(", "contains (", "entry '"};
    const char *key = strstr(message, "Key (");
    *column = key ? (qb_span){key + 5, strcspn(key + 5, ",)")} : (qb_span){0};
    for (size_t i = 0; i < QB_COUNT(prefixes); i++) {
        const char *value = strstr(message, prefixes[i]);
        if (value)
            return (qb_span){value + strlen(prefixes[i]),
                             strcspn(value + strlen(prefixes[i]), ",)'")};
    }
    return (qb_span){0};
}

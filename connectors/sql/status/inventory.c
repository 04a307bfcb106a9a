#include "sql/status/inventory.h"

#include "sql/status/query.h"

#define PUBLICATION_PREFIX "qbridge_wal_"
#define EXACT_COUNT_LIMIT "100000" /* A longer log is not read to its end. */

enum {
    HASH_LENGTH = 12
};

enum {
    REGISTRY_LOG,
    REGISTRY_DESTINATION,
    REGISTRY_ID,
    REGISTRY_SOURCE,
    REGISTRY_STATE,
    REGISTRY_DEFINITION
};

/* The columns of status/slots.sql. */
enum {
    SLOT_NAME,
    SLOT_PUBLICATION,
    SLOT_HAS_PUBLICATION,
    SLOT_IS_ACTIVE,
    SLOT_WAL_STATUS,
    SLOT_SERVER_LSN,
    SLOT_CONFIRMED_LSN,
    SLOT_RETAINED_BYTES,
    SLOT_SAFE_BYTES,
    SLOT_MEASURED_AT
};

/* The columns of status/backlog.sql. */
enum {
    BACKLOG_COUNT,
    BACKLOG_IS_ESTIMATE,
    BACKLOG_FIRST_SEQ,
    BACKLOG_AGE_MS
};

/* Another role may have written the registry, so a name is validated before it is used in SQL. */
static bool is_hashed_name(const char *name, const char *prefix)
{
    if (!qb_span_starts_with(qb_span_from_text(name), prefix))
        return false;
    const char *hash = name + strlen(prefix);
    return strlen(hash) == HASH_LENGTH && strspn(hash, "0123456789abcdef") == HASH_LENGTH;
}

/* Returns nullptr if allocation fails. The rows of one log are consecutive. */
static sync_entry *get_or_add_entry(sync_inventory *inventory, const char *schema, const char *name,
                                    const char *destination)
{
    if (inventory->entries.count > 0) {
        sync_entry *last = &inventory->entries.items[inventory->entries.count - 1];
        if (strcmp(last->schema, schema) == 0 && strcmp(last->name, name) == 0)
            return last;
    }
    sync_entry *entry = QB_VECTOR_PUSH(&inventory->entries);
    if (!entry)
        return nullptr;
    qb_span queue = qb_span_from_text(destination);
    const char *node = qb_arena_copy(&inventory->arena, qb_span_split(&queue, '/')).data;
    *entry = (sync_entry){.schema = schema,
                          .name = name,
                          .node = node,
                          .queue = queue.data ? queue.data : "",
                          .figures = {.is_wal = is_hashed_name(name, PUBLICATION_PREFIX),
                                      .lag_ms = SYNC_UNKNOWN,
                                      .backlog_count = SYNC_UNKNOWN,
                                      .backlog_bytes = SYNC_UNKNOWN,
                                      .retained_bytes = SYNC_UNKNOWN,
                                      .safe_bytes = SYNC_UNKNOWN},
                          .first_seq = SYNC_UNKNOWN};
    return entry;
}

static bool is_row_complete(const sql_rows *rows, size_t row)
{
    for (size_t column = 0; column <= REGISTRY_DEFINITION; column++)
        if (!sql_get_cell(rows, row, column))
            return false;
    return true;
}

static qbr_status load_registry(sync_inventory *inventory, const char *schema,
                                const char *destination, qbr_error *error)
{
    const char *registry = sync_qualify_name(schema, SYNC_REGISTRY, &inventory->arena);
    sql_rows rows = {.arena = &inventory->arena};
    qbr_status status = status_fetch_rows(
        inventory->session,
        "SELECT log, destination, id, source, state, definition FROM {registry} ORDER BY log, id",
        SQL_VARS({"registry", registry}), registry, &rows, error);
    for (size_t i = 0; i < rows.count && status == QBR_OK; i++) {
        const char *name = sql_get_cell(&rows, i, REGISTRY_LOG);
        const char *row_destination = sql_get_cell(&rows, i, REGISTRY_DESTINATION);
        if (!is_row_complete(&rows, i) ||
            (!is_hashed_name(name, SYNC_LOG_PREFIX) && !is_hashed_name(name, PUBLICATION_PREFIX)) ||
            (destination && !qb_span_equal_fold(qb_span_from_text(destination),
                                                qb_span_from_text(row_destination))))
            continue;
        const sync_capture capture = {.id = sql_get_cell(&rows, i, REGISTRY_ID),
                                      .source = sql_get_cell(&rows, i, REGISTRY_SOURCE),
                                      .state = sql_get_cell(&rows, i, REGISTRY_STATE),
                                      .definition = sql_get_cell(&rows, i, REGISTRY_DEFINITION)};
        sync_entry *entry = get_or_add_entry(inventory, schema, name, row_destination);
        if (entry && !sync_has_state(&capture, "retired"))
            QB_VECTOR_ADD(&entry->captures, capture);
        if (!entry || entry->captures.failed)
            status = qb_fail_memory(error);
    }
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

static qbr_status load_slots(sync_inventory *inventory, qbr_error *error)
{
    sql_rows rows = {.arena = &inventory->arena};
    const qbr_status status =
        status_fetch_catalog(inventory->session, "status/slots.sql", nullptr, &rows, error);
    for (size_t i = 0; i < rows.count; i++) {
        const char *wal_status = sql_get_cell(&rows, i, SLOT_WAL_STATUS);
        const sync_slot slot = {
            .name = sql_get_cell(&rows, i, SLOT_NAME),
            .publication = sql_get_cell(&rows, i, SLOT_PUBLICATION),
            .has_publication = status_get_number(&rows, i, SLOT_HAS_PUBLICATION) == 1,
            .is_active = status_get_number(&rows, i, SLOT_IS_ACTIVE) == 1,
            .is_lost = qb_span_equal_text(qb_span_from_text(wal_status), "lost"),
            .wal_status = wal_status,
            .server_lsn = status_get_number(&rows, i, SLOT_SERVER_LSN),
            .confirmed_lsn = status_get_number(&rows, i, SLOT_CONFIRMED_LSN),
            .retained_bytes = status_get_number(&rows, i, SLOT_RETAINED_BYTES),
            .safe_bytes = status_get_number(&rows, i, SLOT_SAFE_BYTES),
            .measured_at = status_get_number(&rows, i, SLOT_MEASURED_AT)};
        QB_VECTOR_ADD(&inventory->slots, slot);
    }
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

qbr_status sync_inventory_load(sync_inventory *inventory, const char *destination, qbr_error *error)
{
    sql_rows schemas = {.arena = &inventory->arena};
    qbr_status status = load_slots(inventory, error);
    if (status == QBR_OK)
        status = status_fetch_catalog(inventory->session, "status/registries.sql", nullptr,
                                      &schemas, error);
    for (size_t i = 0; i < schemas.count && status == QBR_OK; i++) {
        struct sync_unreadable_registry registry = {.schema = sql_get_cell(&schemas, i, 0)};
        const qbr_status registry_status =
            load_registry(inventory, registry.schema, destination, &registry.error);
        if (registry_status == QBR_FAILED) {
            QB_VECTOR_ADD(&inventory->unreadable_registries, registry);
        } else if (registry_status != QBR_OK) {
            *error = registry.error;
            status = registry_status;
        }
    }
    QB_VECTOR_FREE(&schemas.cells);
    if (inventory->arena.failed || inventory->entries.failed || inventory->slots.failed ||
        inventory->unreadable_registries.failed)
        return qb_fail_memory(error);
    return status;
}

static qbr_status measure_log(sync_inventory *inventory, sync_entry *entry, qbr_error *error)
{
    sql_session *session = inventory->session;
    const char *log = sync_qualify_name(entry->schema, entry->name, &inventory->arena);
    sql_rows rows = {.arena = &inventory->arena};
    const qbr_status status =
        status_fetch_rows(session, sql_get_dialect_file(session->dialect, "status/backlog.sql"),
                          SQL_VARS({"log", log}, {"limit", EXACT_COUNT_LIMIT}), log, &rows, error);
    entry->figures.backlog_count = status_get_number(&rows, 0, BACKLOG_COUNT);
    entry->figures.lag_ms =
        entry->figures.backlog_count == 0 ? 0 : status_get_number(&rows, 0, BACKLOG_AGE_MS);
    entry->is_estimate = status_get_number(&rows, 0, BACKLOG_IS_ESTIMATE) == 1;
    entry->first_seq = status_get_number(&rows, 0, BACKLOG_FIRST_SEQ);
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

static void measure_slot(const sync_inventory *inventory, sync_entry *entry)
{
    sync_figures *figures = &entry->figures;
    for (size_t i = 0; i < inventory->slots.count; i++)
        if (strcmp(inventory->slots.items[i].publication, entry->name) == 0)
            entry->slot = &inventory->slots.items[i];
    const sync_slot *slot = entry->slot;
    figures->is_slot_lost = !slot || slot->is_lost;
    figures->retained_bytes = slot ? slot->retained_bytes : 0;
    if (figures->is_slot_lost)
        return;
    figures->safe_bytes = slot->safe_bytes;
    /* A slot has no confirmed position until its creation has finished. */
    if (slot->confirmed_lsn == SYNC_UNKNOWN)
        return;
    figures->backlog_bytes =
        slot->server_lsn > slot->confirmed_lsn ? slot->server_lsn - slot->confirmed_lsn : 0;
    if (figures->backlog_bytes == 0)
        figures->lag_ms = 0;
}

qbr_status sync_measure_entry(sync_inventory *inventory, sync_entry *entry, qbr_error *error)
{
    if (!entry->figures.is_wal)
        return measure_log(inventory, entry, error);
    measure_slot(inventory, entry);
    return QBR_OK;
}

void sync_inventory_free(sync_inventory *inventory)
{
    for (size_t i = 0; i < inventory->entries.count; i++) {
        QB_VECTOR_FREE(&inventory->entries.items[i].captures);
        QB_VECTOR_FREE(&inventory->entries.items[i].problems);
    }
    QB_VECTOR_FREE(&inventory->entries);
    QB_VECTOR_FREE(&inventory->slots);
    QB_VECTOR_FREE(&inventory->unreadable_registries);
    qb_arena_free(&inventory->arena);
}

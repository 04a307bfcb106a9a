#include "store/catalog/sync_tables.h"

#include "store/engine/transaction.h"

#define SELECT_ROWS                                                                                \
    "SELECT database_id, source, own_options, definition, nullif(former_id, '') FROM sync_table "  \
    "WHERE "                                                                                       \
    "destination = ?2"

typedef struct table_search {
    const qb_sync_table *key;
    qb_sync_table_match match;
    qb_sync_table_vector *results;
    qb_arena *arena;
} table_search;

static const char *copy_column(store_db *db, sqlite3_stmt *query, int column, qb_arena *arena)
{
    return sqlite3_column_type(query, column) == SQLITE_NULL
               ? nullptr
               : qb_arena_copy(arena, db_column_blob(db, query, column)).data;
}

static qbr_status read_tables(store_db *db, void *context, qbr_error *error)
{
    const table_search *search = context;
    const qb_sync_table *key = search->key;
    static const char *const queries[] = {
        [QB_MATCH_KEY] = SELECT_ROWS " AND database_id = ?1 AND former_id = '' AND source = ?3",
        [QB_MATCH_SOURCE_SUFFIX] = SELECT_ROWS
        " AND database_id = ?1 AND former_id = '' AND substr(source, -length(?3)) = ?3",
        [QB_MATCH_ANY_DATABASE] = SELECT_ROWS " AND former_id = '' AND source = ?3",
        [QB_MATCH_SELECTED] = SELECT_ROWS " AND definition NOT NULL"};
    sqlite3_stmt *query = DB_QUERY(db, queries[search->match], key->database_id);
    if (search->match != QB_MATCH_SELECTED)
        db_bind_text(db, query, 3, key->source);
    db_bind_text(db, query, 2, key->destination);
    while (db_step(db, query)) {
        const qb_sync_table table = {.destination = key->destination,
                                     .database_id = sqlite3_column_int64(query, 0),
                                     .source = copy_column(db, query, 1, search->arena),
                                     .former_id = copy_column(db, query, 4, search->arena),
                                     .own_options = (unsigned)sqlite3_column_int(query, 2),
                                     .definition = copy_column(db, query, 3, search->arena)};
        QB_VECTOR_ADD(search->results, table);
    }
    return search->results->failed || search->arena->failed ? qb_fail_memory(error)
                                                            : db_get_status(db, error);
}

qbr_status qb_sync_table_find(qb_store *store, const qb_sync_table *key, qb_sync_table_match match,
                              qb_sync_table_vector *out, qb_arena *arena, qbr_error *error)
{
    return store_read(store, read_tables, &(table_search){key, match, out, arena}, error);
}

static qbr_status write_table(store_db *db, void *context, qbr_error *error)
{
    const qb_sync_table *table = context;
    sqlite3_stmt *insert = DB_QUERY(
        db, "INSERT OR REPLACE INTO sync_table VALUES (?3, ?1, ?4, coalesce(?6, ''), ?2, ?5)",
        table->database_id, table->own_options);
    db_bind_text(db, insert, 3, table->destination);
    db_bind_text(db, insert, 4, table->source);
    db_bind_text(db, insert, 6, table->former_id);
    db_fetch_int(db, db_bind_text(db, insert, 5, table->definition), 0);
    return db_get_status(db, error);
}

qbr_status qb_sync_table_put(qb_store *store, const qb_sync_table *table, qbr_error *error)
{
    qb_sync_table row = *table;
    return store_write(store, row.own_options ? STORE_SYNCED : STORE_LAZY, write_table, &row,
                       error);
}

typedef struct schema_search {
    qb_sync_schema *schema;
    qb_arena *arena;
} schema_search;

static qbr_status read_schema(store_db *db, void *context, qbr_error *error)
{
    const schema_search *search = context;
    qb_sync_schema *schema = search->schema;
    sqlite3_stmt *query = DB_QUERY(db,
                                   "SELECT columns, condition FROM sync_schema"
                                   " WHERE database_id = ?1 AND destination = ?2 AND name = ?3",
                                   schema->database_id);
    db_bind_text(db, query, 2, schema->destination);
    db_bind_text(db, query, 3, schema->name);
    while (db_step(db, query)) {
        schema->columns = copy_column(db, query, 0, search->arena);
        schema->where = copy_column(db, query, 1, search->arena);
    }
    return search->arena->failed ? qb_fail_memory(error) : db_get_status(db, error);
}

qbr_status qb_sync_schema_find(qb_store *store, qb_sync_schema *schema, qb_arena *arena,
                               qbr_error *error)
{
    return store_read(store, read_schema, &(schema_search){schema, arena}, error);
}

static qbr_status write_schema(store_db *db, void *context, qbr_error *error)
{
    const qb_sync_schema *schema = context;
    sqlite3_stmt *insert = DB_QUERY(
        db, "INSERT OR REPLACE INTO sync_schema VALUES (?2, ?1, ?3, ?4, ?5)", schema->database_id);
    db_bind_text(db, insert, 2, schema->destination);
    db_bind_text(db, insert, 3, schema->name);
    db_bind_text(db, insert, 4, schema->columns);
    db_fetch_int(db, db_bind_text(db, insert, 5, schema->where), 0);
    return db_get_status(db, error);
}

qbr_status qb_sync_schema_put(qb_store *store, const qb_sync_schema *schema, qbr_error *error)
{
    qb_sync_schema row = *schema;
    return store_write(store, STORE_SYNCED, write_schema, &row, error);
}

/* The tables and the schemas that the node's syncs have started. */
#ifndef QB_STORE_CATALOG_SYNC_TABLES_H
#define QB_STORE_CATALOG_SYNC_TABLES_H

#include "base/arena.h"
#include "base/vector.h"
#include "store/engine/store.h"

/** schemas/store/sync_tables.sql explains the members. The first four are the key. */
typedef struct qb_sync_table {
    const char *destination;
    int64_t database_id;
    const char *source;
    const char *former_id; /* nullptr if the table still has its name. */
    unsigned own_options;
    const char *definition;
} qb_sync_table;

typedef QB_VECTOR(qb_sync_table) qb_sync_table_vector;

typedef enum qb_sync_table_match {
    QB_MATCH_KEY,           /* With no `former_id`. */
    QB_MATCH_SOURCE_SUFFIX, /* Like QB_MATCH_KEY, for each source that ends with that of the key. */
    QB_MATCH_ANY_DATABASE,  /* Like QB_MATCH_KEY, for each `database_id`. */
    QB_MATCH_SELECTED       /* Each row of the key's destination that has a definition. */
} qb_sync_table_match;

/** Appends the rows that match @p key to @p out. The strings are in @p arena. */
qbr_status qb_sync_table_find(qb_store *store, const qb_sync_table *key, qb_sync_table_match match,
                              qb_sync_table_vector *out, qb_arena *arena, qbr_error *error);

/** Inserts or replaces @p table. A row with `own_options` is synced at once, and any other no
 * later than the next message. */
qbr_status qb_sync_table_put(qb_store *store, const qb_sync_table *table, qbr_error *error);

/** The options of a schema. The first three members are the key. */
typedef struct qb_sync_schema {
    const char *destination;
    int64_t database_id;
    const char *name;
    const char *columns;
    const char *where;
} qb_sync_schema;

/** Sets the options of @p schema, in @p arena, if a row has its key. */
qbr_status qb_sync_schema_find(qb_store *store, qb_sync_schema *schema, qb_arena *arena,
                               qbr_error *error);

/** Inserts or replaces @p schema, in a synced write. */
qbr_status qb_sync_schema_put(qb_store *store, const qb_sync_schema *schema, qbr_error *error);

#endif

/* A source that yields the changes of tables. README.md in this directory explains why no change is
 * missed or reordered. */
#ifndef QB_SQL_CAPTURE_SYNC_H
#define QB_SQL_CAPTURE_SYNC_H

#include "sql/core/endpoints.h"
#include "store/engine/store.h"

/** What a destination permits of the headers that describe tables and sequences. */
typedef struct sync_header_limits {
    size_t max_size;         /* In one message. */
    bool lists_tables;       /* A message may describe other tables than its own. */
    bool repeats_definition; /* Each change has its own definition, whatever `max_size` is. */
} sync_header_limits;

/** Everything that the members point to must outlive the source. */
typedef struct sql_sync_options {
    const char *const *tables; /* Terminated by nullptr. */
    const char *schema;        /* Unless nullptr, its tables are synced too. */
    const char *where;         /* For the tables above. nullptr keeps their stored condition. */
    const char *columns;       /* Comma-separated. nullptr keeps their stored list. */
    const char *node;          /* `node` and `queue` identify the destination. */
    const char *queue;
    const char *subject; /* nullptr selects each table's name. */
    bool allow_loss;
    bool resnapshot;
    bool remove;     /* Stop capturing the tables, rather than start. */
    xa_log *log;     /* The transaction log, used for its locks. */
    qb_store *store; /* The node's, for its record of the tables. */
    const sync_header_limits *header_limits;
    void (*warn)(void *context, const char *line);
    void *context;
} sql_sync_options;

typedef struct sync_source sync_source;

qbr_status sql_sync_create(sync_source **out, const sql_table_config *config,
                           const sql_sync_options *options, qbr_error *error);

/** Closing the result frees @p source. */
qb_source *sql_sync_get_source(sync_source *source);

struct sync_log *sql_sync_get_log(sync_source *source);

/** Appends the SQL that would start or stop capturing, and changes nothing. */
qbr_status sql_sync_dry_run(sync_source *source, qb_buffer *script, qbr_error *error);

/** Fails if the job has skipped a table of `options.schema`. For a job that ends on its own. */
qbr_status sql_sync_check_complete(const sync_source *source, qbr_error *error);

/** Removes the captures of `options.tables`, with their triggers and any of their changes that
 * remain in the log. */
qbr_status sql_sync_uninstall(sync_source *source, qbr_error *error);

#endif

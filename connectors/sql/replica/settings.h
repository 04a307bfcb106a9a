/* The options of one apply that concern the definitions of its tables, and the state that its
 * workers share. */
#ifndef QB_SQL_REPLICA_SETTINGS_H
#define QB_SQL_REPLICA_SETTINGS_H

#include <pthread.h>

#include "base/set.h"
#include "core/batch.h"
#include "format/id.h"
#include "sql/replica/mapping.h"

/** Zero-initialize, and then call sql_replica_settings_init(). */
typedef struct sql_replica_settings {
    sql_mapping mapping;
    bool creates_tables;
    bool has_selector;         /* The apply may receive only some of a sync's tables. */
    bool refuses_transactions; /* The queue cannot keep a source transaction's changes together. */
    /** Optional: converts another product's events to changes, or rejects them. */
    void (*convert_events)(qb_batch *batch, bool allows_loss);
    void *context;
    void (*warn)(void *context, const char *line);
    qbr_status (*print_ddl)(void *context, const char *statement, qbr_error *error);

    pthread_mutex_t mutex;  /* Serializes DDL, and protects the following members. */
    qb_set reported_hashes; /* Of the warnings and the statements that have been printed. */
    qb_set planned_hashes;  /* Of the source tables whose DDL a dry run has printed. */
    qb_id retried_id;       /* See sql_complete_staging(). */
} sql_replica_settings;

static inline void sql_replica_settings_init(sql_replica_settings *settings)
{
    pthread_mutex_init(&settings->mutex, nullptr);
}

static inline void sql_replica_settings_free(sql_replica_settings *settings)
{
    pthread_mutex_destroy(&settings->mutex);
    sql_mapping_free(&settings->mapping);
    qb_set_free(&settings->reported_hashes);
    qb_set_free(&settings->planned_hashes);
}

#endif

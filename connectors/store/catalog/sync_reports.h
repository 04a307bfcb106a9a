/* The figures that sync jobs publish for a server, which has no access to their databases. */
#ifndef QB_STORE_CATALOG_SYNC_REPORTS_H
#define QB_STORE_CATALOG_SYNC_REPORTS_H

#include "base/vector.h"
#include "core/sync_figures.h"
#include "store/engine/store.h"

enum {
    QB_SYNC_ADDRESS_SIZE = 1024
};

/** schemas/store/sync_reports.sql explains the members. */
typedef struct qb_sync_report {
    char id[17];
    int64_t database_id;
    char address[QB_SYNC_ADDRESS_SIZE];
    char queue[QB_SYNC_ADDRESS_SIZE];
    bool is_remote;
    int64_t measured_at;
    int64_t sent_until;
    sync_figures figures;
} qb_sync_report;

typedef QB_VECTOR(qb_sync_report) qb_sync_report_vector;

/** Replaces the reports that have the `queue` of @p scope, and its `database_id` or its `address`,
 * with @p reports. The write is not synced. */
qbr_status qb_sync_report_replace(qb_store *store, const qb_sync_report *scope,
                                  const qb_sync_report_vector *reports, qbr_error *error);

/** Appends the reports to @p out. A report expires after 30 days, since a sync whose database is
 * gone cannot be removed. */
qbr_status qb_sync_report_list(qb_store *store, qb_sync_report_vector *out, qbr_error *error);

#endif

/* A node's status at the time of one request. */
#ifndef QB_SERVER_STATUS_SNAPSHOT_H
#define QB_SERVER_STATUS_SNAPSHOT_H

#include "server/monitor.h"
#include "store/catalog/peers.h"
#include "store/catalog/sync_reports.h"

/** The data that the three status requests share. `monitor` is locked while a status_writer runs.
 * The lists hold only what the request's token may see. */
typedef struct server_status {
    const server_monitor *monitor;
    int64_t now;
    qb_store_info store;
    qb_registration registration;
    qb_queue_vector queues;
    monitor_job_vector jobs;
    monitor_tx_vector unresolved;
    qb_peer_vector peers;
    qb_sync_report_vector syncs;
    qb_buffer problems; /* One NUL-terminated sentence for each problem. */
} server_status;

#endif

/* The state of a server, which all of its modules share. */
#ifndef QB_SERVER_STATE_H
#define QB_SERVER_STATE_H

#include "forward/forwarder.h"
#include "node/node.h"
#include "server/monitor.h"

#include <qbridge/server.h>

enum {
    SERVER_BACKGROUND_TASKS = 3,
    /* The interval at which a waiting request checks whether to stop waiting. */
    SERVER_SLICE_MS = 250
};

struct qbr_server {
    qbr_node *node;
    int exclusive_lock;
    xa_run *run; /* Recovery releases this run's leases if the process exits. */
    struct server_listener *listener;
    qb_forwarder forwarder;
    server_monitor monitor;
    pthread_t background_threads[SERVER_BACKGROUND_TASKS];
    size_t background_thread_count;
    qb_event stop;
    _Atomic size_t reserved_bytes; /* In request bodies and in leased messages. */

    pthread_mutex_t mutex; /* Guards the lists below. While held, lock no lease's mutex. */
    struct server_client *clients;
    struct server_lease *leases;
    size_t lease_count;
    struct server_wait_queue *wait_queues;
};

/** Adds @p bytes to `reserved_bytes`, or fails with QBR_TRANSIENT at the memory limit. */
qbr_status server_reserve_memory(qbr_server *server, size_t bytes, qbr_error *error);

#endif

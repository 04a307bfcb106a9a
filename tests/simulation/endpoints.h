/* The source and the sink of a job, each at the store or at a database. */
#ifndef TESTS_SIMULATION_ENDPOINTS_H
#define TESTS_SIMULATION_ENDPOINTS_H

#include "core/sink.h"
#include "core/source.h"
#include "database.h"
#include "store.h"

typedef struct sim_endpoint {
    union {
        qb_source source;
        qb_sink sink;
    };
    sim_resource_id resource;
    xa_role role;
    store_participant *participants; /* One for each worker, shared by the source and the sink. */
    item_set claimed;                /* The items claimed since the last rewind. */
    item_set retained;  /* Rejected items that stay in the source and are not claimed again. */
    bool has_recovered; /* The job has run recovery since starting. */
    bool has_polled_recovery; /* The job has called its recovery callback since its last wait. */
} sim_endpoint;

void source_init(sim_endpoint *endpoint, store_participant *participants);
void sink_init(sim_endpoint *endpoint, store_participant *participants);

#endif

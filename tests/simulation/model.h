/* The state that outlives a process: the scenario, and the data of the store and the databases. */
#ifndef TESTS_SIMULATION_MODEL_H
#define TESTS_SIMULATION_MODEL_H

#include "scheduler.h"
#include "tm/resource.h"

enum {
    MAX_ITEMS = 24,
    MAX_RUNS = 96,
    MAX_RESOURCE_BRANCHES = 48,
    MAX_MARKERS = 192,
    MAX_RUN_RESOURCES = 6
};

/** Bit n represents item n. Items leave the source in ascending order. */
typedef uint32_t item_set;

typedef enum sim_resource_id {
    STORE,
    DATABASE_A,
    DATABASE_B,
    STORE_COPY,         /* A backup adopted elsewhere, while the original is still in use. */
    LAST_RESOURCE_COPY, /* A backup of the last resource, at another address. */
    WRONG_DATABASE,     /* An empty database at the address of one that is down. */
    RESOURCE_COUNT
} sim_resource_id;

typedef enum fault_kind {
    FAULT_KILL,
    FAULT_POWER_LOSS,
    FAULT_STOP,
    FAULT_DISCONNECT,
    FAULT_RESTART,
    FAULT_OUTAGE,
    FAULT_STATEMENT_ERROR,
    FAULT_DISK_FULL,
    FAULT_IO_ERROR,
    FAULT_EXHAUSTION,
    FAULT_STORE_RESTORED,
    FAULT_LAST_RESOURCE_RESTORED,
    FAULT_WRONG_DATABASE,
    FAULT_KIND_COUNT
} fault_kind;

/** A transaction. `run` is an index into the oracle's runs. */
typedef struct tx_key {
    uint16_t run;
    uint16_t number;
} tx_key;

/** The changes of one transaction at one resource. */
typedef struct sim_branch {
    tx_key tx;
    uint8_t qualifier;
    bool prepared;
    bool has_reappeared; /* Rolled back, then restored to the prepared state by a crash. */
    uint16_t position;   /* The position of its items in the sink's order. */
    item_set locked, removed, dead_lettered, inserted;
} sim_branch;

/** The items and the branches of a resource. */
typedef struct resource_contents {
    item_set source, dead_letters, sink;
    uint16_t positions[MAX_ITEMS];
    size_t branch_count;
    sim_branch branches[MAX_RESOURCE_BRANCHES];
} resource_contents;

typedef struct resource_entry {
    uint8_t resource, role, history;
} resource_entry;

typedef struct run_record {
    bool found, resolved, authoritative;
    uint8_t resource_count;
    uint16_t committed;
    resource_entry resources[MAX_RUN_RESOURCES];
} run_record;

/** One state of a store's file. */
typedef struct store_image {
    resource_contents contents;
    size_t unsynced_count;
    tx_key unsynced[MAX_PROCESSES]; /* Decisions that a power loss can still undo. */
    run_record records[MAX_RUNS];
} store_image;

typedef struct store_file {
    store_image live;          /* The state that readers see. */
    store_image durable;       /* The state after a power loss. */
    store_image indeterminate; /* A failed write that may become visible after a power loss. */
    bool has_indeterminate_write;
} store_file;

typedef struct marker_row {
    tx_key tx;
    bool aborted; /* If false, `tx` committed; with number 0, its run has begun. */
} marker_row;

typedef struct database_state {
    resource_contents contents;
    size_t marker_count;
    marker_row markers[MAX_MARKERS];
    uint8_t history;
    int64_t down_until;
    bool has_unsynced_rollback;
    sim_branch unsynced_rollback;
} database_state;

/** The parameters that the seed determines before the schedule starts. */
typedef struct sim_scenario {
    sim_resource_id source, sink;
    xa_role roles[DATABASE_B + 1];
    bool has_shared_identity; /* The two databases have one identity. */
    int order;                /* A qb_order. */
    item_set all_items;
    /* Bad items, by the operation that fails: stage, remove, put, or prepare and commit. */
    item_set fails_stage, fails_remove, fails_put, fails_commit;
    unsigned enabled_faults; /* Bit n: fault n is enabled. */
    uint32_t fault_odds;
} sim_scenario;

typedef struct model_state {
    sim_scenario scenario;
    unsigned remaining_faults;
    unsigned injected_faults; /* Bit n: fault n has been injected. */
    bool changed;             /* Since the invariants were last checked. */
    bool was_restored;        /* The store or the last resource was restored from a backup. */
    bool items_were_restored; /* The restored resource is the source or the sink: items may be lost.
                               */
    bool allows_in_doubt;
    bool has_backup;
    uint16_t last_position;
    store_file store, store_copy;
    database_state databases[RESOURCE_COUNT];
} model_state;

extern model_state model;

/** How often each fault has been injected, over all schedules. */
extern uint64_t fault_counts[FAULT_KIND_COUNT];
extern const char *const fault_names[FAULT_KIND_COUNT];

/** Clears `model`, and fills the source of @p scenario with its items. */
void model_reset(const sim_scenario *scenario, unsigned max_faults);

/** Decides whether to inject a fault of @p kind now, and if so records the fault. */
bool should_inject_fault(fault_kind kind);

/** Returns the scenario's last resource, or STORE if the scenario has none. */
sim_resource_id model_get_last_resource(void);

static inline item_set model_get_bad_items(void)
{
    return model.scenario.fails_stage | model.scenario.fails_remove | model.scenario.fails_put |
           model.scenario.fails_commit;
}

static inline bool is_same_tx(tx_key a, tx_key b)
{
    return a.run == b.run && a.number == b.number;
}

sim_branch *contents_find_branch(resource_contents *contents, tx_key tx);

/** Adds @p work as a branch, replacing any branch of the same transaction. */
void contents_put_branch(resource_contents *contents, const sim_branch *work);

/** Removes the branch of `work.tx`, if any, and applies @p work if @p commit is true. */
void contents_resolve_branch(resource_contents *contents, sim_branch work, bool commit);

item_set contents_get_locked_items(const resource_contents *contents);

#endif

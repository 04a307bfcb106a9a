/* Selects the table to which a change is applied, and rejects a change that the table must not
 * accept. docs/replicas.md has the rules. */
#ifndef QB_SQL_REPLICA_ROUTING_H
#define QB_SQL_REPLICA_ROUTING_H

#include "sql/commit/identity.h"
#include "sql/replica/binding.h"
#include "sql/replica/replica.h"
#include "sql/replica/settings.h"

/** A table of the replica. A router has one for each table, whatever name selected the table. */
typedef struct sql_target {
    struct sql_target *next;
    sql_replica_table replica;
    const struct sql_route *mapped_route; /* Whose aliases the readers have, or nullptr. */
    sql_identity table_id;
    const char *binding_table; /* Quoted, or nullptr if the table does not exist yet. */
    sql_binding stored_binding;
    sql_binding batch_binding; /* `stored_binding` merged with the sources of the current batch. */
} sql_target;

/** Caches the targets of one worker. Zero-initialize the router, and then set the members
 * before `targets`. On a read-only session it only finds tables: it reads no binding, and does not
 * check that they can be written. */
typedef struct sql_router {
    sql_session *session;
    sql_replica_settings *settings;
    const char *table_option; /* --table, or nullptr. */
    bool dry_run;
    bool allows_rounding; /* See sql_table_config. */
    bool fires_triggers;  /* See sql_table_config. */
    bool allows_loss;     /* See sql_table_config. */

    sql_target *targets;
    struct sql_route *routes;
    bool has_instance_id;
    sql_identity instance_id;
    qb_arena arena;
} sql_router;

/** Sets @p out to the target called @p name, in SQL syntax. Fails for an internal table, a table
 * without a key, and a table whose row-level security could hide a row. */
qbr_status sql_router_open_target(sql_router *router, const char *name, sql_target **out,
                                  qbr_error *error);

/** Must precede the following functions. */
qbr_status sql_router_read_instance_id(sql_router *router, qbr_error *error);

/** Whether the table of the replica's database with the names in @p source is the source itself. */
bool sql_router_is_local(const sql_router *router, const qb_change_source *source);

/** Whether the source's schema is one that a PostgreSQL replica is expected to have. The existence
 * of schema "public", or of one named like a MariaDB database, does not show that the schema was
 * created for the source's tables. */
bool sql_is_mirrored_schema(const qb_change_source *source);

qbr_status sql_router_find_schema(const sql_router *router, const char *schema, bool *exists,
                                  qbr_error *error);

/** Sets @p out to the target for @p source, with its stored binding. The cause of a failure is
 * QBR_CAUSE_NOT_FOUND if the table is missing. */
qbr_status sql_router_find_target(sql_router *router, const qb_change_source *source,
                                  sql_target **out, qbr_error *error);

/** Returns the name under which --create-tables makes the target for @p source, in @p arena. */
sql_table_name sql_router_get_new_name(const sql_router *router, const qb_change_source *source,
                                       qb_arena *arena);

/** Fails with QBR_CAUSE_OUTDATED if the definition of @p target has changed since it was cached. */
qbr_status sql_router_check_version(const sql_router *router, const sql_target *target,
                                    qbr_error *error);

void sql_router_begin_batch(sql_router *router);

/** Sets @p out to the target of a change from @p source, and adds the target to the batch. The
 * result is QBR_ITEM if the changes before this one can still be applied. In a dry run, sets
 * @p out to nullptr if the table needs DDL first. */
qbr_status sql_router_route_change(sql_router *router, const qb_change_source *source,
                                   sql_target **out, qbr_error *error);

/** Returns the cached target whose stored binding is exactly @p source, or nullptr. For a target
 * that is in the batch, sql_router_route_change() would then change nothing. */
sql_target *sql_router_get_bound_target(const sql_router *router, const qb_change_source *source);

/** Commits the bindings that the batch adds or changes. The session must have no transaction. */
qbr_status sql_router_store_bindings(sql_router *router, qbr_error *error);

/** Fails with QBR_CAUSE_OUTDATED if the definition or the binding of a target of the batch has
 * changed since the target was cached. */
qbr_status sql_router_verify_targets(sql_router *router, qbr_error *error);

/** Frees the targets. */
void sql_router_clear_cache(sql_router *router);

/** Frees the cache, and zeroes @p router. */
void sql_router_free(sql_router *router);

#endif

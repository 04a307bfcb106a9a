/** @file
 * A resource is a connection of the application's own, whose work can join a transaction:
 *
 *     qbr_resource_postgres(&shop, node, connection, QBR_COMMIT_AUTO, &error);    // once
 *     qbr_tx_begin(&tx, node, &error);
 *     qbr_tx_enlist(tx, shop, &error);
 *     PQexec(connection, "INSERT INTO orders ...");
 *     qbr_queue_send(queue, tx, message, &error);
 *     qbr_tx_commit(tx, &error);
 *
 * One thread may use a resource at a time. Opening a resource resolves the branches that a crash
 * left in that resource.
 */
#ifndef QBRIDGE_RESOURCE_H
#define QBRIDGE_RESOURCE_H

#include <qbridge/tx.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct pg_conn;     /* libpq's PGconn */
struct xa_switch_t; /* From the resource manager's xa.h. */

typedef struct qbr_resource qbr_resource;

typedef enum qbr_commit {
    QBR_COMMIT_AUTO,  /**< XA where the database and the table allow XA, and otherwise MARKER. */
    QBR_COMMIT_XA,    /**< The database prepares, and the node decides. */
    QBR_COMMIT_MARKER /**< The node prepares, and the database decides with a marker row. */
} qbr_commit;

/**
 * Wraps a connection, which stays the caller's, keeps its settings, and must outlive the resource.
 * The connection must not be in a transaction. If the connection is lost or reset, close the
 * resource and wrap the connection again.
 */
QBR_API qbr_status qbr_resource_postgres(qbr_resource **out, qbr_node *node,
                                         struct pg_conn *connection, qbr_commit commit,
                                         qbr_error *error);

/**
 * Like qbr_resource_postgres(), for a connected SQLHDBC, which must have autocommit on and no
 * transaction open.
 *
 * ODBC does not expose a connection's address, so recovery needs @p address, in the format of the
 * command's --db option. This function connects to @p address, and fails if that connection reaches
 * a different database. SQLite is set to "PRAGMA synchronous = EXTRA".
 */
QBR_API qbr_status qbr_resource_odbc(qbr_resource **out, qbr_node *node, void *connection,
                                     const char *address, qbr_commit commit, qbr_error *error);

typedef struct qbr_xa_options {
    size_t size;
    const struct xa_switch_t *calls;
    /** Distinguishes this resource manager from every other that the node is used with, in every
     * run. */
    const char *name;
    const char *open_info; /**< For xa_open(). Never stored. */
    const char *close_info;
    int rmid;
} qbr_xa_options;

#define QBR_XA_OPTIONS_INIT {.size = sizeof(qbr_xa_options)}

/**
 * Opens an X/Open resource manager for the calling thread, the only thread that may use and close
 * the resource. Only a program that has opened the manager can resolve the manager's branches after
 * a crash. If the manager rolls back a decided branch, the damage is reported to the node's log.
 */
QBR_API qbr_status qbr_resource_xa(qbr_resource **out, qbr_node *node,
                                   const qbr_xa_options *options, qbr_error *error);

/** @p resource must not be in a transaction. */
QBR_API void qbr_resource_close(qbr_resource *resource);

/**
 * Begins a transaction on the resource, which commits or rolls back with @p tx. Enlisting
 * @p resource again does nothing. Of the databases in a transaction, at most one may commit by
 * marker.
 *
 * Do not begin, commit or roll back on the connection, and read every result before @p tx ends.
 * After a statement fails, roll @p tx back. qbr_tx_commit() fails with QBR_ITEM if the database's
 * transaction has failed or ended.
 *
 * If the database refuses to prepare, as PostgreSQL does after NOTIFY, a single QBR_COMMIT_AUTO
 * resource changes to QBR_COMMIT_MARKER, and the commit fails with QBR_TRANSIENT.
 */
QBR_API qbr_status qbr_tx_enlist(qbr_tx *tx, qbr_resource *resource, qbr_error *error);

#ifdef __cplusplus
}
#endif

#endif

/* Ten workers, each with a connection of its own, record the messages of a queue in a table. Each
 * message produces exactly one row, even if the process is killed.
 *
 *     CREATE TABLE received (body text);
 *     worker_pool jobs postgresql:///shop
 */
#include <inttypes.h>
#include <libpq-fe.h>
#include <qbridge.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct worker_context {
    PGconn *connection;
    qbr_resource *database;
} worker_context;

static void end_worker(void *context)
{
    worker_context *worker = context;
    qbr_resource_close(worker->database);
    PQfinish(worker->connection);
    free(worker);
}

static qbr_status start_worker(void **out, void *address, qbr_node *node, qbr_error *error)
{
    worker_context *worker = calloc(1, sizeof *worker);
    if (!worker)
        return QBR_FAILED;
    worker->connection = PQconnectdb(address);
    const qbr_status status =
        qbr_resource_postgres(&worker->database, node, worker->connection, QBR_COMMIT_AUTO, error);
    if (status == QBR_OK)
        *out = worker;
    else
        end_worker(worker);
    return status;
}

static qbr_outcome insert_message(void *context, const qbr_message *message, qbr_tx *tx,
                                  qbr_error *reason)
{
    const worker_context *worker = context;
    const char *body = qbr_message_body(message, NULL);
    if (qbr_tx_enlist(tx, worker->database, reason) != QBR_OK)
        return QBR_OUTCOME_STOP;
    PGresult *result = PQexecParams(worker->connection, "INSERT INTO received VALUES ($1)", 1, NULL,
                                    &body, NULL, NULL, 0);
    const bool inserted = PQresultStatus(result) == PGRES_COMMAND_OK;
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const bool bad_data = state && state[0] == '2' && (state[1] == '2' || state[1] == '3');
    snprintf(reason->message, sizeof reason->message, "%s", PQresultErrorMessage(result));
    PQclear(result);
    return inserted ? QBR_OUTCOME_COMMIT : bad_data ? QBR_OUTCOME_REJECT : QBR_OUTCOME_STOP;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: worker_pool QUEUE DATABASE\n", stderr);
        return 2;
    }
    qbr_processor_options options = QBR_PROCESSOR_OPTIONS_INIT;
    options.queue = argv[1];
    options.workers = 10;
    options.handler = insert_message;
    options.context = argv[2];
    options.on_worker_start = start_worker;
    options.on_worker_end = end_worker;

    qbr_node *node = NULL;
    qbr_processor *pool = NULL;
    qbr_error error;
    const bool succeeded = qbr_node_open(&node, NULL, QBR_NODE_EXISTING, &error) == QBR_OK &&
                           qbr_processor_new(&pool, node, &options, &error) == QBR_OK &&
                           qbr_processor_run(pool, &error) == QBR_OK;
    if (succeeded)
        printf("recorded %" PRIu64 "\n", qbr_processor_count(pool, QBR_COUNT_COMMITTED));
    else
        fprintf(stderr, "worker_pool: %s\n", error.message);
    qbr_processor_free(pool);
    qbr_node_close(node);
    return !succeeded;
}

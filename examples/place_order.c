/* Inserts an order and sends its confirmation in one transaction, so that there is never one
 * without the other.
 *
 *     CREATE TABLE orders (id serial PRIMARY KEY, customer text NOT NULL, item text NOT NULL);
 *     qbridge queue create outbox
 *     place_order postgresql:///shop buyer@example.com 'Tin robot'
 */
#include <libpq-fe.h>
#include <qbridge.h>
#include <stdio.h>

static qbr_status send_confirmation(qbr_queue *outbox, qbr_tx *tx, const char *order,
                                    const char *customer, const char *item, qbr_error *error)
{
    const qbr_field fields[] = {{"to", customer, QBR_FIELD_TEXT},
                                {"subject", "Your order", QBR_FIELD_TEXT},
                                {"text", item, QBR_FIELD_TEXT}};
    qbr_message *message = NULL;
    qbr_status status = qbr_message_new(&message, error);
    if (status == QBR_OK) {
        qbr_message_set_fields(message, QBR_FORMAT_JSON, NULL, fields, 3);
        qbr_message_set_correlation_id(message, order);
        status = qbr_queue_send(outbox, tx, message, error);
    }
    qbr_message_free(message);
    return status;
}

static qbr_status insert_order(PGconn *connection, qbr_queue *outbox, qbr_tx *tx,
                               const char *customer, const char *item, qbr_error *error)
{
    const char *const values[] = {customer, item};
    PGresult *row =
        PQexecParams(connection, "INSERT INTO orders (customer, item) VALUES ($1, $2) RETURNING id",
                     2, NULL, values, NULL, NULL, 0);
    qbr_status status = QBR_FAILED;
    if (PQresultStatus(row) == PGRES_TUPLES_OK)
        status = send_confirmation(outbox, tx, PQgetvalue(row, 0, 0), customer, item, error);
    else
        snprintf(error->message, sizeof error->message, "%s", PQerrorMessage(connection));
    PQclear(row);
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: place_order DATABASE CUSTOMER ITEM\n", stderr);
        return 2;
    }
    PGconn *connection = PQconnectdb(argv[1]);
    qbr_node *node = NULL;
    qbr_queue *outbox = NULL;
    qbr_resource *shop = NULL;
    qbr_tx *tx = NULL;
    qbr_error error;
    qbr_status status = QBR_FAILED;
    if (qbr_node_open(&node, NULL, QBR_NODE_EXISTING, &error) == QBR_OK &&
        qbr_queue_open(&outbox, node, "outbox", &error) == QBR_OK &&
        qbr_resource_postgres(&shop, node, connection, QBR_COMMIT_AUTO, &error) == QBR_OK &&
        qbr_tx_begin(&tx, node, &error) == QBR_OK && qbr_tx_enlist(tx, shop, &error) == QBR_OK &&
        insert_order(connection, outbox, tx, argv[2], argv[3], &error) == QBR_OK)
        status = qbr_tx_commit(tx, &error);
    else
        qbr_tx_rollback(tx);

    if (status != QBR_OK)
        fprintf(stderr, "%s: %s\n",
                status == QBR_UNKNOWN ? "the order may have been placed" : "no order was placed",
                error.message);
    qbr_resource_close(shop);
    qbr_queue_close(outbox);
    qbr_node_close(node);
    PQfinish(connection);
    return status != QBR_OK;
}

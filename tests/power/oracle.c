#include "power/oracle.h"

#include "harness/peers.h"

#include <libpq-fe.h>
#include <qbridge.h>
#include <stdio.h>

enum {
    ITEM_COUNT = 6 /* Three batches: the first runs serially, and the others overlap. */
};

#define WITH_TABLE " --db \"$DB\" --table items --batch 2 --retry-for 0 --commit "

const job_spec SEND = {"send", "send q --lines <items", INPUT, QUEUE};
const job_spec MOVE = {"move", "move --from q --to other --batch 2", QUEUE, OTHER_QUEUE};
const job_spec OFFER_XA = {"offer, xa", "offer --all --to q" WITH_TABLE "xa", TABLE, QUEUE};
const job_spec OFFER_MARKER = {"offer, marker", "offer --all --to q" WITH_TABLE "marker", TABLE,
                               QUEUE};
const job_spec TAKE_XA = {"take, xa", "take --from q" WITH_TABLE "xa", QUEUE, TABLE};
const job_spec TAKE_MARKER = {"take, marker", "take --from q" WITH_TABLE "marker", QUEUE, TABLE};
const job_spec FORWARD = {"forward", "forward --batch 2", OUTGOING_QUEUE, PEER_QUEUE};

static const char *const QUEUE_NAMES[] = {[QUEUE] = "q",
                                          [OTHER_QUEUE] = "other",
                                          [OUTGOING_QUEUE] = "outgoing:east/q",
                                          [PEER_QUEUE] = "q"};

static qbr_error error;

#define assert_ok(call) ((call) == QBR_OK ? (void)0 : fail_with_error(#call))

static void fail_with_error(const char *call)
{
    fail_msg("%s: %s", call, error.message);
}

static void ignore_notice(void *context, const char *notice)
{
    (void)context, (void)notice;
}

/* Executes @p statements and returns the first cell. The session is reused until the server
 * crashes. */
static const char *run_query(const char *statements)
{
    static PGconn *session;
    static char address[256];
    const char *current_address = get_address_with_port(get_server_port());
    PGresult *result =
        strcmp(address, current_address) == 0 ? PQexec(session, statements) : nullptr;
    if (!result || PQstatus(session) != CONNECTION_OK) {
        PQclear(result);
        PQfinish(session);
        snprintf(address, sizeof address, "%s", current_address);
        session = PQconnectdb(address);
        PQsetNoticeProcessor(session, ignore_notice, nullptr);
        PQclear(PQexec(session, "SET synchronous_commit = on; SET lock_timeout = '30s'"));
        result = PQexec(session, statements);
    }
    if (PQresultStatus(result) != PGRES_TUPLES_OK && PQresultStatus(result) != PGRES_COMMAND_OK)
        fail_msg("%s: %s", statements, PQerrorMessage(session));
    const char *cell = format_string("%s", PQntuples(result) > 0 ? PQgetvalue(result, 0, 0) : "");
    PQclear(result);
    return cell;
}

int set_up_job(void **state)
{
    const job_spec *job = *state;
    (job->to == PEER_QUEUE ? setup_offline_peer : setup_node)(state);
    expect_ok("$UNSANITIZED queue create other && seq -f '{\"id\":%%g}' %d >items", ITEM_COUNT);
    if (!uses_database(job))
        return 0;
    use_new_database(POSTGRES, LIBPQ);
    /* With these settings a crash loses any commit that qbridge has not forced to be durable. A
     * destination table has no key that could hide a duplicate. */
    run_sql("CREATE TABLE items (id integer %s); ALTER SYSTEM SET synchronous_commit = off;"
            "ALTER SYSTEM SET wal_writer_delay = '10s'; ALTER SYSTEM SET fsync = off;"
            "SELECT pg_reload_conf(); CHECKPOINT",
            job->from == TABLE ? "PRIMARY KEY" : "");
    return 0;
}

static const char *get_node_directory(item_location location)
{
    return location == PEER_QUEUE ? "east" : "node";
}

static void send_items(qbr_node *node, qbr_queue *queue)
{
    qbr_message *message = nullptr;
    qbr_tx *tx = nullptr;
    assert_ok(qbr_message_new(&message, &error));
    assert_ok(qbr_tx_begin(&tx, node, &error));
    for (int id = 1; id <= ITEM_COUNT; id++) {
        const char *body = format_string("{\"id\":%d}", id);
        qbr_message_set_body(message, body, strlen(body));
        assert_ok(qbr_queue_send(queue, tx, message, &error));
    }
    assert_ok(qbr_tx_commit(tx, &error));
    qbr_message_free(message);
}

static void reset_location(item_location location, bool should_fill)
{
    qbr_node *node = nullptr;
    qbr_queue *queue = nullptr;
    int64_t purged = 0;
    if (location == TABLE)
        run_query(
            format_string("DELETE FROM items; INSERT INTO items SELECT generate_series(1, %d)",
                          should_fill ? ITEM_COUNT : 0));
    if (location == INPUT || location == TABLE)
        return;
    assert_ok(qbr_node_open(&node, get_node_directory(location), QBR_NODE_EXISTING, &error));
    assert_ok(qbr_queue_open(
        &queue, node, location == OUTGOING_QUEUE ? "east/q" : QUEUE_NAMES[location], &error));
    if (location != OUTGOING_QUEUE) /* Every trial ends with the outgoing queue empty. */
        assert_ok(qbr_queue_purge(queue, &purged, &error));
    if (should_fill)
        send_items(node, queue);
    qbr_queue_close(queue);
    qbr_node_close(node);
}

void reset_items(const job_spec *job)
{
    reset_location(job->from, true);
    reset_location(job->to, false);
}

static void record_unresolved(void *context, const qbr_tx_info *tx)
{
    *(const char **)context = format_string("transaction %s is not settled", tx->id);
}

/* Recovers and checks the node in @p directory, which must need no manual step. Returns a
 * description of the violation, or nullptr. */
static const char *recover_node(const char *directory)
{
    qbr_node *node = nullptr;
    const char *violation = nullptr;
    int64_t message_count = 0;
    const qbr_recovery_options recover_options = {.size = sizeof recover_options,
                                                  .action = QBR_RECOVER};
    const qbr_recovery_options list_options = {.size = sizeof list_options,
                                               .action = QBR_RECOVER_LIST,
                                               .visit = record_unresolved,
                                               .context = &violation};
    if (qbr_node_open(&node, directory, QBR_NODE_EXISTING, &error) != QBR_OK ||
        qbr_node_recover(node, &recover_options, &error) != QBR_OK ||
        qbr_node_recover(node, &list_options, &error) != QBR_OK ||
        qbr_node_check(node, &message_count, &error) != QBR_OK)
        violation = format_string("%s: %s", directory, error.message);
    qbr_node_close(node);
    return violation;
}

/* The ids of the items in @p location, one digit each, in queue order. */
static const char *list_item_ids(item_location location)
{
    const qbr_message *message = nullptr;
    const char *ids = "";
    qbr_node *node = nullptr;
    qbr_queue *queue = nullptr;
    qbr_cursor *cursor = nullptr;
    if (location == INPUT)
        return "";
    if (location == TABLE)
        return run_query("SELECT string_agg(id::text, '' ORDER BY id) FROM items");
    assert_ok(qbr_node_open(&node, get_node_directory(location), QBR_NODE_EXISTING, &error));
    assert_ok(qbr_queue_open(&queue, node, QUEUE_NAMES[location], &error));
    assert_ok(qbr_cursor_open(&cursor, queue, nullptr, &error));
    while (qbr_cursor_next(&message, cursor, &error) == QBR_OK) {
        const char *body = qbr_message_body(message, nullptr);
        const bool is_well_formed =
            strlen(body) == strlen("{\"id\":1}") && strstr(body, "{\"id\":");
        ids = format_string("%s%c", ids, is_well_formed ? body[strlen("{\"id\":")] : '?');
    }
    qbr_cursor_close(cursor);
    qbr_queue_close(queue);
    qbr_node_close(node);
    return ids;
}

const char *find_violation(const job_spec *job, int status)
{
    static const char all_ids[ITEM_COUNT + 1] = "123456";
    const char *violation = recover_node("node");
    if (violation || (job->to == PEER_QUEUE && (violation = recover_node("east")) != nullptr))
        return violation;
    if (uses_database(job) && *run_query("SELECT gid FROM pg_prepared_xacts"))
        return "a transaction is left prepared";
    const char *remaining_ids = list_item_ids(job->from);
    const char *moved_ids = list_item_ids(job->to);
    /* Batches commit in order, so the moved items are a prefix of all items. Sending a file is one
     * transaction, which may have either result only after an unknown outcome or a kill. */
    const bool is_valid =
        job->from != INPUT
            ? strcmp(format_string("%s%s", moved_ids, remaining_ids), all_ids) == 0 &&
                  (status != 0 || !*remaining_ids)
        : *moved_ids ? strcmp(moved_ids, all_ids) == 0 && status != 1
                     : status != 0;
    return is_valid ? nullptr
                    : format_string("items \"%s\" have moved, and \"%s\" are left", moved_ids,
                                    remaining_ids);
}

void expect_no_violation(const job_spec *job, int status, const char *fault)
{
    const char *violation = find_violation(job, status);
    if (violation)
        fail_msg("%s, after %s and status %d: %s\n%s", job->name, fault, status, violation,
                 get_last_stderr());
}

const char *read_file_prefix(const char *path)
{
    char start[4096];
    FILE *file = fopen(path, "re");
    assert_non_null(file);
    const int size = (int)fread(start, 1, sizeof start, file);
    (void)fclose(file);
    return format_string("%.*s", size, start);
}

long read_event_count(void)
{
    return strtol(read_file_prefix("count"), nullptr, 10);
}

long select_next_event(long previous_event, long event_count, long sample_count, uint64_t *seed)
{
    const long stride = is_long_run() ? 1 : (event_count + sample_count - 1) / sample_count;
    return (previous_event + stride - 1) / stride * stride + 1 +
           random_below(seed, (uint32_t)stride);
}

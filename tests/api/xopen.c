/* X/Open XA in both directions: Berkeley DB in qbridge's transactions, and qbridge's queues in
 * another transaction manager's. */
#include <db.h>
#include <pthread.h>
#include <signal.h>

#include "harness/api.h"
#include "xopen/switch.h"

extern const struct xa_switch_t db_xa_switch;

static qbr_resource *berkeley;
static DB *table;

/* After Berkeley DB 5.3 has run its own recovery, its XA switch lists the prepared branches but
 * returns XAER_PROTO for a commit or rollback. Its native interface can finish them. */
static int finish_natively(const XID *xid, bool commit)
{
    DB *handle = nullptr;
    DB_PREPLIST prepared[16];
    long count = 0;
    int code = XAER_NOTA;
    if (db_create(&handle, nullptr, DB_XA_CREATE) != 0)
        return XAER_RMERR;
    DB_ENV *environment = handle->get_env(handle);
    environment->txn_recover(environment, prepared, QB_COUNT(prepared), &count, DB_FIRST);
    for (long i = 0; i < count; i++) {
        DB_TXN *txn = prepared[i].txn;
        if (memcmp(prepared[i].gid, xid->data, sizeof xid->data) != 0)
            txn->discard(txn, 0);
        else
            code = (commit ? txn->commit(txn, 0) : txn->abort(txn)) == 0 ? XA_OK : XAER_RMERR;
    }
    handle->close(handle, 0);
    return code;
}

static int commit_entry(XID *xid, int rmid, long flags)
{
    const int code = db_xa_switch.xa_commit_entry(xid, rmid, flags);
    return code == XAER_PROTO ? finish_natively(xid, true) : code;
}

static int rollback_entry(XID *xid, int rmid, long flags)
{
    const int code = db_xa_switch.xa_rollback_entry(xid, rmid, flags);
    return code == XAER_PROTO ? finish_natively(xid, false) : code;
}

static void open_berkeley(const struct xa_switch_t *xa_switch)
{
    const qbr_xa_options options = {sizeof options, xa_switch, "berkeley", "berkeley", nullptr, 7};
    assert_ok(qbr_resource_xa(&berkeley, node, &options, &error));
    assert_int_equal(db_create(&table, nullptr, DB_XA_CREATE), 0);
    assert_int_equal(table->open(table, nullptr, "table.db", nullptr, DB_BTREE,
                                 DB_CREATE | DB_AUTO_COMMIT, 0600),
                     0);
}

static void close_berkeley(void)
{
    table->close(table, 0);
    qbr_resource_close(berkeley);
}

static qbr_tx *put_and_send(char letter)
{
    DBT key = {.data = &letter, .size = 1};
    qbr_tx *tx = begin_test_tx();
    assert_ok(qbr_tx_enlist(tx, berkeley, &error));
    assert_int_equal(table->put(table, nullptr, &key, &key, 0), 0);
    assert_ok(send_text(test_queue, tx, format_string("%c", letter), &error));
    return tx;
}

static bool has_key(char letter)
{
    DBT key = {.data = &letter, .size = 1};
    qbr_tx *tx = begin_test_tx();
    assert_ok(qbr_tx_enlist(tx, berkeley, &error));
    const int code = table->exists(table, nullptr, &key, 0);
    assert_ok(qbr_tx_commit(tx, &error));
    assert_true(code == 0 || code == DB_NOTFOUND);
    return code == 0;
}

TEST(berkeley_db_commits_and_rolls_back_with_the_queue)
{
    expect_ok("mkdir berkeley");
    open_berkeley(&db_xa_switch);
    assert_ok(qbr_tx_commit(put_and_send('a'), &error));
    qbr_tx_rollback(put_and_send('b'));
    assert_ok(qbr_tx_commit(put_and_send('c'), &error));
    assert_true(has_key('a') && !has_key('b') && has_key('c'));
    assert_string_equal(peek_bodies("q"), "a c");
    close_berkeley();
}

static int rollback_instead_of_commit(XID *xid, int rmid, long flags)
{
    return db_xa_switch.xa_rollback_entry(xid, rmid, flags) == XA_OK ? XAER_RMERR : XAER_PROTO;
}

static void record_log_line(void *out_line, const char *line)
{
    *(const char **)out_line = format_string("%s", line);
}

TEST(a_manager_that_rolls_back_a_decided_branch_is_reported)
{
    struct xa_switch_t faulty = db_xa_switch;
    const char *line = "";
    faulty.xa_commit_entry = rollback_instead_of_commit;
    qbr_node_set_log(node, record_log_line, &line);
    expect_ok("mkdir berkeley");
    open_berkeley(&faulty);
    assert_ok(qbr_tx_commit(put_and_send('a'), &error));
    assert_contains(line, "damage: xopen:berkeley");
    close_berkeley();
}

static char current_letter;

static void commit_letter(void)
{
    open_berkeley(&db_xa_switch);
    assert_ok(qbr_tx_commit(put_and_send(current_letter), &error));
    close_berkeley();
}

TEST(berkeley_db_is_recovered_after_a_crash_at_any_step)
{
    struct xa_switch_t patched_switch = db_xa_switch;
    int outcomes[2] = {0};
    patched_switch.xa_commit_entry = commit_entry;
    patched_switch.xa_rollback_entry = rollback_entry;
    expect_ok("mkdir berkeley");
    for (int step = 1; current_letter = (char)('a' + step), is_killed_in_child(commit_letter, step);
         step++) {
        expect_error(4, "only a program that opens", "qbridge tx recover");
        open_berkeley(&patched_switch);
        const bool sent = strchr(peek_bodies("q"), current_letter) != nullptr;
        assert_int_equal(has_key(current_letter), sent);
        outcomes[sent]++;
        close_berkeley();
        close_node(nullptr);
        reopen_node();
        expect_output("", "qbridge tx list");
    }
    assert_true(outcomes[0] >= 3 && outcomes[1] >= 2);
}

enum {
    RMID = 3
};

static char no_info[1];
static const struct xa_switch_t *const queue_switch = &qbr_xa_switch;

static XID make_xid(char name)
{
    return (XID){0x1234, 3, 2, {'g', '\0', name, '\xff', 'b'}};
}

static int call_xa_entry(int (*entry)(XID *, int, long), char name, long flags)
{
    XID xid = make_xid(name);
    return entry(&xid, RMID, flags);
}

/* Receives the first message, if there is one, and sends @p name, in the current XA branch. */
static void receive_and_send(char name)
{
    qbr_queue *queue = nullptr;
    qbr_message *message = nullptr;
    assert_ok(qbr_queue_open(&queue, qbr_xa_node(RMID), "q", &error));
    (void)qbr_queue_receive(&message, queue, qbr_xa_tx(RMID), nullptr, QBR_NO_WAIT, &error);
    assert_ok(send_text(queue, qbr_xa_tx(RMID), format_string("%c", name), &error));
    qbr_message_free(message);
    qbr_queue_close(queue);
}

static void run_branch(char name)
{
    assert_int_equal(call_xa_entry(queue_switch->xa_start_entry, name, TMNOFLAGS), XA_OK);
    receive_and_send(name);
    assert_int_equal(call_xa_entry(queue_switch->xa_end_entry, name, TMSUCCESS), XA_OK);
}

static void *prepare_in_thread(void *code)
{
    queue_switch->xa_open_entry(no_info, RMID, TMNOFLAGS);
    *(int *)code = call_xa_entry(queue_switch->xa_prepare_entry, 'a', TMNOFLAGS);
    queue_switch->xa_close_entry(no_info, RMID, TMNOFLAGS);
    return nullptr;
}

TEST(another_manager_drives_our_queue)
{
    pthread_t thread;
    int code = -1;
    send_numbers(3);
    assert_int_equal(call_xa_entry(queue_switch->xa_start_entry, 'a', TMNOFLAGS), XAER_PROTO);
    assert_int_equal(queue_switch->xa_open_entry(no_info, RMID, TMNOFLAGS), XA_OK);
    run_branch('a');
    assert_null(qbr_xa_tx(RMID));
    assert_int_equal(call_xa_entry(queue_switch->xa_start_entry, 'a', TMNOFLAGS), XAER_DUPID);
    pthread_create(&thread, nullptr, prepare_in_thread, &code);
    pthread_join(thread, nullptr);
    assert_int_equal(code, XA_OK);
    assert_string_equal(peek_bodies("q"), "2 3");
    assert_int_equal(call_xa_entry(queue_switch->xa_commit_entry, 'a', TMNOFLAGS), XA_OK);
    assert_int_equal(call_xa_entry(queue_switch->xa_commit_entry, 'a', TMNOFLAGS), XAER_NOTA);

    run_branch('b');
    assert_int_equal(call_xa_entry(queue_switch->xa_rollback_entry, 'b', TMNOFLAGS), XA_OK);
    run_branch('c');
    assert_int_equal(call_xa_entry(queue_switch->xa_prepare_entry, 'c', TMNOFLAGS), XA_OK);
    assert_int_equal(call_xa_entry(queue_switch->xa_start_entry, 'c', TMNOFLAGS), XAER_DUPID);
    assert_int_equal(call_xa_entry(queue_switch->xa_rollback_entry, 'c', TMNOFLAGS), XA_OK);
    run_branch('d');
    assert_int_equal(call_xa_entry(queue_switch->xa_commit_entry, 'd', TMONEPHASE), XA_OK);
    assert_string_equal(peek_bodies("q"), "3 a d");
    assert_int_equal(queue_switch->xa_close_entry(no_info, RMID, TMNOFLAGS), XA_OK);
}

TEST(a_branch_can_be_suspended_failed_or_read_only)
{
    assert_int_equal(queue_switch->xa_open_entry(no_info, RMID, TMNOFLAGS), XA_OK);
    assert_int_equal(call_xa_entry(queue_switch->xa_start_entry, 'a', TMNOFLAGS), XA_OK);
    expect_status(QBR_USAGE, qbr_tx_commit(qbr_xa_tx(RMID), &error));
    assert_int_equal(call_xa_entry(queue_switch->xa_end_entry, 'a', TMSUSPEND), XA_OK);
    assert_int_equal(call_xa_entry(queue_switch->xa_prepare_entry, 'a', TMNOFLAGS), XAER_PROTO);

    assert_int_equal(call_xa_entry(queue_switch->xa_start_entry, 'b', TMNOFLAGS), XA_OK);
    assert_int_equal(call_xa_entry(queue_switch->xa_end_entry, 'b', TMSUCCESS), XA_OK);
    assert_int_equal(call_xa_entry(queue_switch->xa_prepare_entry, 'b', TMNOFLAGS), XA_RDONLY);

    assert_int_equal(call_xa_entry(queue_switch->xa_start_entry, 'a', TMRESUME), XA_OK);
    receive_and_send('a');
    assert_int_equal(call_xa_entry(queue_switch->xa_end_entry, 'a', TMFAIL), XA_RBROLLBACK);
    assert_int_equal(call_xa_entry(queue_switch->xa_prepare_entry, 'a', TMNOFLAGS), XA_RBROLLBACK);
    assert_int_equal(get_queue_depth("q"), 0);
    assert_int_equal(queue_switch->xa_close_entry(no_info, RMID, TMNOFLAGS), XA_OK);
}

static void prepare_two_of_three_and_crash(void)
{
    assert_int_equal(queue_switch->xa_open_entry(no_info, RMID, TMNOFLAGS), XA_OK);
    for (const char *name = "abc"; *name; name++) {
        run_branch(*name);
        if (*name != 'c')
            assert_int_equal(call_xa_entry(queue_switch->xa_prepare_entry, *name, TMNOFLAGS),
                             XA_OK);
    }
    raise(SIGKILL);
}

TEST(a_prepared_branch_waits_for_its_own_manager)
{
    XID found[3];
    const XID expected = make_xid('b');
    send_numbers(3);
    assert_true(is_killed_in_child(prepare_two_of_three_and_crash, 0));
    expect_ok("qbridge tx recover");
    expect_output("foreign foreign", "qbridge tx list --json | jq -r .state | xargs");
    assert_string_equal(peek_bodies("q"), "3");

    assert_int_equal(queue_switch->xa_open_entry(no_info, RMID, TMNOFLAGS), XA_OK);
    assert_int_equal(queue_switch->xa_recover_entry(found, 1, RMID, TMSTARTRSCAN), 1);
    assert_int_equal(queue_switch->xa_recover_entry(found, 3, RMID, TMENDRSCAN), 1);
    assert_memory_equal(&found[0], &expected, sizeof expected);
    assert_int_equal(call_xa_entry(queue_switch->xa_commit_entry, 'a', TMNOFLAGS), XA_OK);

    expect_ok("qbridge tx resolve $(qbridge tx list --json | jq -r .id) --rollback");
    assert_int_equal(call_xa_entry(queue_switch->xa_commit_entry, 'b', TMNOFLAGS), XA_HEURRB);
    assert_int_equal(queue_switch->xa_recover_entry(found, 3, RMID, TMSTARTRSCAN | TMENDRSCAN), 1);
    assert_int_equal(call_xa_entry(queue_switch->xa_forget_entry, 'b', TMNOFLAGS), XA_OK);
    assert_int_equal(queue_switch->xa_recover_entry(found, 3, RMID, TMSTARTRSCAN | TMENDRSCAN), 0);
    assert_string_equal(peek_bodies("q"), "2 3 a");
    assert_int_equal(queue_switch->xa_close_entry(no_info, RMID, TMNOFLAGS), XA_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        API_TEST(berkeley_db_commits_and_rolls_back_with_the_queue),
        API_TEST(berkeley_db_is_recovered_after_a_crash_at_any_step),
        API_TEST(a_manager_that_rolls_back_a_decided_branch_is_reported),
        API_TEST(another_manager_drives_our_queue),
        API_TEST(a_branch_can_be_suspended_failed_or_read_only),
        API_TEST(a_prepared_branch_waits_for_its_own_manager),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

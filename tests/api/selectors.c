/* Selectors that wait or compete, delayed messages, and the space that a selector leaves behind. */
#include <signal.h>

#include "format/glob.h"
#include "harness/api.h"

TEST(a_waiting_selector_finds_every_message_that_becomes_ready_again)
{
    qbr_message *held = nullptr;
    qbr_tx *receiver = begin_test_tx();
    expect_ok("$UNSANITIZED send q --subject match returned");
    assert_ok(qbr_queue_receive(&held, test_queue, receiver, nullptr, 0, &error));
    expect_ok("seq 200 | $UNSANITIZED send q --lines && $UNSANITIZED send q --subject match first");
    const pid_t follower = start_shell("exec qbridge receive q --subject match --follow >received");
    wait_until("grep first received");
    expect_ok("$UNSANITIZED send q --subject match --delay 300ms delayed && $UNSANITIZED send q "
              "--subject match --priority 7 urgent");
    wait_until("grep delayed received && grep urgent received");
    qbr_tx_rollback(receiver);
    wait_until("grep returned received");
    kill(follower, SIGTERM);
    assert_int_equal(wait_for_exit(follower), 0);
    assert_int_equal(get_queue_depth("q"), 200);
    qbr_message_free(held);
}

TEST(competing_selectors_receive_each_match_once)
{
    expect_ok("seq -f '{\"n\":\"%%g\"}' 3000 | $UNSANITIZED send q --lines && for n in 1 2 3; do "
              "qbridge receive q --all --batch 7 --match 'n=*0' >received$n & done; wait");
    expect_output("300 300", "echo $(cat received? | wc -l) $(sort -u received? | wc -l)");
    assert_int_equal(get_queue_depth("q"), 2700);
}

TEST(delayed_messages_can_be_seen_and_moved)
{
    expect_ok("$UNSANITIZED queue create other && $UNSANITIZED send q --delay 365d later && "
              "$UNSANITIZED send other --delay 2d unrelated && "
              "$UNSANITIZED send q --delay 1d --subject first sooner && $UNSANITIZED send q ready");
    expect_output("sooner\nlater", "qbridge peek q --delayed");
    expect_exit(1, "qbridge receive q --delayed >/dev/full");
    expect_output("ready", "qbridge peek q");
    expect_output("sooner", "qbridge move --from q --to other --delayed --subject first >&2 && "
                            "qbridge receive other --all");
    expect_output("later", "qbridge receive q --delayed --all");
}

TEST(sparse_packs_are_compacted)
{
    expect_ok("seq 60000 | awk '{ printf \"{\\\"kept\\\":%%d,\\\"text\\\":\\\"%%0200d\\\"}\\n\", "
              "$1 %% 60 == 0, $1 }' >sent && $UNSANITIZED send q --lines <sent");
    close_node(nullptr);
    expect_ok("qbridge receive q --all --match kept=0 >/dev/null && qbridge node check");
    assert_in_range(strtol(capture_output("stat -c %%s node/qbridge.db"), nullptr, 10), 0, 1500000);
    expect_ok("diff <(grep :1, sent) <(qbridge receive q --all) && qbridge node check");
    reopen_node();
}

TEST(a_long_pattern_matches_a_large_field)
{
    enum {
        PATTERN_SIZE = 1002,
        TEXT_SIZE = 1 << 16
    };
    char pattern[PATTERN_SIZE];
    char *text = test_malloc(TEXT_SIZE);
    memset(text, 'a', TEXT_SIZE);
    memset(pattern, 'a', sizeof pattern);
    pattern[0] = pattern[PATTERN_SIZE - 1] = '*';
    pattern[64] = '?';
    pattern[PATTERN_SIZE - 2] = 'b';
    assert_false(qb_glob_matches((qb_span){pattern, sizeof pattern}, (qb_span){text, TEXT_SIZE}));
    text[TEXT_SIZE - 2] = 'b';
    assert_true(qb_glob_matches((qb_span){pattern, sizeof pattern}, (qb_span){text, TEXT_SIZE}));
    test_free(text);
    expect_error(2, "has over 1024 bytes", "qbridge peek q --match \"a=*$(printf %%01025d 0)\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        API_TEST(a_waiting_selector_finds_every_message_that_becomes_ready_again),
        API_TEST(competing_selectors_receive_each_match_once),
        API_TEST(delayed_messages_can_be_seen_and_moved),
        API_TEST(sparse_packs_are_compacted),
        API_TEST(a_long_pattern_matches_a_large_field),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

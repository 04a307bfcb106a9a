/* Addresses, records, and the transactions that write them. */
#include "kafka/suite.h"

#define CREATE_COMPACTED_TOPIC                                                                     \
    "$KAFKA tool $KAFKA_DIR TopicCommand --create --topic $TOPIC --config cleanup.policy=compact"

TEST(a_mistyped_topic_is_never_created)
{
    create_tables();
    fill_source(1);
    use_new_topic(0);
    expect_error(1, "Kafka has no topic", "qbridge " OFFER_TO_TOPIC);
    expect_error(1, "Kafka has no topic", "qbridge " TAKE_FROM_TOPIC);
    expect_error(1, "Kafka has no topic", "qbridge process $Q -- true");
    expect_ok("qbridge send $Q hello; ! kcat -b $KAFKA_HOSTS -L | grep $TOPIC");
    expect_each_once(1, false);
    expect_error(2, "no --max-bytes", "qbridge queue create $Q --max-bytes 1M");
    expect_ok(
        "qbridge queue create $Q --partitions 2 && qbridge queue create $Q && qbridge forward");
    expect_error(1, "already exists", "qbridge queue create $Q --partitions 5");
    expect_output("hello", READ_TOPIC);
    expect_error(2, "needs a topic", "qbridge send kafka://host/a:b hello");
    expect_error(2, "other than group, gap", "qbridge send \"$Q?acks=0\" hello");
}

TEST(properties_are_headers_and_the_group_is_the_key)
{
    static const char summary[] =
        "jq -c '[.id, .subject, .group, .correlation_id, .priority, .headers, .body]'";
    expect_ok("qbridge send q --subject s --group é --correlation-id c --priority 5 --header a=b x"
              " && qbridge peek q --json | %s >expected && qbridge move --from q --to $Q",
              summary);
    expect_output("é qbridge-subject=s,qbridge-correlation-id=c,qbridge-priority=5,a=b x",
                  READ_TOPIC "-f '%%k %%h %%s' | sed 's/qbridge-id=[^,]*,//'");
    expect_ok("qbridge move --from $Q --to q && qbridge receive q --json | %s | cmp - expected",
              summary);

    /* Java's murmur2 gives these keys the hashes -973932308, -790332482 and 479470107. */
    use_new_topic(7);
    expect_ok("for key in 21 foobar abc; do qbridge send $Q --group $key x; done");
    expect_output(format_string("21 %d\nabc %d\nfoobar %d", (-973932308 & INT32_MAX) % 7,
                                479470107 % 7, (-790332482 & INT32_MAX) % 7),
                  READ_TOPIC "-f '%%k %%p\\n' | sort");
}

TEST(binary_keys_and_tombstones_survive_a_move)
{
    const char *source = format_string("%s", getenv("Q"));
    expect_ok("printf '\\377k:\\376v\\nk:\\n' | " WRITE_TOPIC "-p 0 -K : -Z -H $'h=\\375'");
    expect_ok(READ_TOPIC "-f '%%k %%S %%s %%h\\n' | LC_ALL=C sort >expected");
    use_new_topic(1);
    expect_output("moved 2 messages", "qbridge move --from %s --to $Q", source);
    expect_ok(READ_TOPIC "-f '%%k %%S %%s %%h\\n' | LC_ALL=C sed 's/qbridge-[^,]*,//g' | LC_ALL=C "
                         "sort | cmp - expected");
}

TEST(an_offer_that_is_killed_at_any_step_sends_each_row_once)
{
    create_tables();
    int count = 0;
    for (int step = 1, status = KILLED; status == KILLED; step++) {
        use_new_topic(1);
        expect_ok("seq %d %d | $UNSANITIZED send q --lines && $UNSANITIZED peek q >expected",
                  count + 1, count + 3);
        count += 3;
        status = run_shell("FAULT_AT=%d $REPEATED_FAULTY move --from q --to $Q --batch 2", step);
        assert_true(status == KILLED || (status == 0 && step > 8));
        expect_ok("$UNSANITIZED move --from q --to $Q && qbridge forward && " READ_TOPIC
                  " | cmp - expected");
    }
    expect_output("", "$UNSANITIZED tx list --json");
    expect_output("0", "sqlite3 node/qbridge.db 'SELECT count(*) FROM checkpoint'");
}

TEST(a_deleted_marker_leaves_the_transaction_in_doubt)
{
    use_new_topic(1);
    expect_exit(KILLED, "FAULT_AT=decided:2 qbridge-faulty send $Q hello");
    expect_ok(
        "jq -n '{partitions: [{topic: env.TOPIC, partition: 0, offset: -1}]}' >offsets.json &&"
        " $KAFKA tool $KAFKA_DIR DeleteRecordsCommand --offset-json-file offsets.json");
    expect_error(4, "marker is gone", "qbridge tx recover");
    expect_ok(
        "qbridge tx resolve $(qbridge tx list --json | jq -r .id) --commit && qbridge forward");
    expect_output("", READ_TOPIC);
}

TEST(messages_wait_through_an_outage_and_an_oversized_one_is_dead_lettered)
{
    create_tables();
    fill_source(3);
    expect_output("moved 3 rows, 3 waiting to be forwarded",
                  "qbridge offer --db \"$DB\" --table src --all --to kafka://127.0.0.1:1/t");
    expect_ok("qbridge queue list | grep 'Connection refused'");
    use_new_topic(0);
    expect_ok("qbridge queue create $Q --max-message-bytes 2K && qbridge send q a && head -c 3000 "
              "/dev/zero | qbridge send q && qbridge send q b");
    expect_error(5, "max.message.bytes", "qbridge move --from q --to $Q");
    expect_output("a\nb", READ_TOPIC);
    assert_int_equal(get_queue_depth("dead-xact"), 1);
}

TEST(a_compacted_topic_needs_consent_and_keys)
{
    use_new_topic(0);
    expect_ok(CREATE_COMPACTED_TOPIC
              " && qbridge send q --group a 1 && qbridge send q 2 && qbridge send q --group a 3");
    expect_error(1, "keeps only the last record of each key", "qbridge move --from q --to $Q");
    expect_error(5, "refuses the message", "qbridge move --from q --to $Q --allow-loss");
    expect_output("1\n3", READ_TOPIC);
    expect_output("2", "qbridge peek dead-xact");
}

TEST(tls_and_sasl_are_verified_and_no_password_is_kept)
{
#define SECURE_ADDRESS(login, host)                                                                \
    "\"kafkas://" login "@" host ":$(<$KAFKA_DIR/extra-port)/$TOPIC?mechanism=plain"
#define WITH_CERTIFICATE "&cacertfile=$KAFKA_DIR.pem\""
    expect_ok("qbridge send q hello");
    expect_error(
        1, "certificate verify failed",
        "qbridge move --from q --to " SECURE_ADDRESS("bridge:" KAFKA_PASSWORD, "localhost") "\"");
    expect_error(1, "certificate verify failed",
                 "qbridge move --from q --to " SECURE_ADDRESS("bridge:" KAFKA_PASSWORD, "127.0.0.1")
                     WITH_CERTIFICATE);
    expect_error(1, "Authentication failed",
                 "qbridge move --from q --to " SECURE_ADDRESS("bridge:wrong", "localhost")
                     WITH_CERTIFICATE);
    expect_error(1, "QBRIDGE_KAFKA_PASSWORD",
                 "HOME=. qbridge move --from q --to " SECURE_ADDRESS("bridge", "localhost")
                     WITH_CERTIFICATE);
    expect_output("moved 1 message", "qbridge move --from q --to " SECURE_ADDRESS(
                                         "bridge:" KAFKA_PASSWORD, "localhost") WITH_CERTIFICATE);
    expect_output("hello",
                  "QBRIDGE_KAFKA_PASSWORD=" KAFKA_PASSWORD
                  " qbridge process " SECURE_ADDRESS("bridge", "localhost") WITH_CERTIFICATE
                  " -- sh -c 'cat; printenv QBRIDGE_KAFKA_PASSWORD; true'");
    expect_exit(1, "grep -r " KAFKA_PASSWORD " node");
}

int run_sending_tests(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_mistyped_topic_is_never_created),
        CASE(properties_are_headers_and_the_group_is_the_key),
        CASE(binary_keys_and_tombstones_survive_a_move),
        CASE(an_offer_that_is_killed_at_any_step_sends_each_row_once),
        CASE(a_deleted_marker_leaves_the_transaction_in_doubt),
        CASE(messages_wait_through_an_outage_and_an_oversized_one_is_dead_lettered),
        CASE(a_compacted_topic_needs_consent_and_keys),
        CASE(tls_and_sasl_are_verified_and_no_password_is_kept),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

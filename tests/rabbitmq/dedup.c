/* Deduplication by the inbox: duplicates are ignored, and messages that are only similar are
 * not. */
#include "rabbitmq/suite.h"

TEST(similar_messages_are_not_duplicates)
{
    static const char *const labels[] = {"created", "cancelled"};
    for (size_t i = 0; i < 2 * QB_COUNT(labels); i++) {
        amqp_table_entry_t event = {
            amqp_cstring_bytes("event"),
            {.kind = AMQP_FIELD_KIND_UTF8, .value.bytes = amqp_cstring_bytes(labels[i % 2])}};
        broker_publish(broker_get_queue_name(), "same",
                       &(amqp_basic_properties_t){._flags = AMQP_BASIC_MESSAGE_ID_FLAG |
                                                            AMQP_BASIC_HEADERS_FLAG,
                                                  .message_id = amqp_cstring_bytes("order-7"),
                                                  .headers = {1, &event}});
    }
    expect_output("created\ncancelled", "qbridge receive $Q --all --json | jq -r .headers.event");
    static const amqp_flags_t fields[] = {AMQP_BASIC_CORRELATION_ID_FLAG,
                                          AMQP_BASIC_CONTENT_TYPE_FLAG};
    for (size_t i = 0; i < 2 * QB_COUNT(fields); i++)
        broker_publish(
            broker_get_queue_name(), "same",
            &(amqp_basic_properties_t){._flags = AMQP_BASIC_MESSAGE_ID_FLAG | fields[i / 2],
                                       .message_id = amqp_cstring_bytes("order-7"),
                                       .correlation_id = amqp_cstring_bytes(labels[i % 2]),
                                       .content_type = amqp_cstring_bytes(labels[i % 2])});
    expect_output("4", "qbridge receive $Q --all | wc -l");

    /* Two copies of one message, which are then published in one batch. */
    const char *other = format_string("%s-other", broker_get_queue_name());
    broker_declare_quorum_queue(other, nullptr, 0);
    broker_bind_queue(other, "amq.topic", "twin");
    broker_bind_queue(broker_get_queue_name(), "amq.topic", "twin");
    expect_ok("qbridge send $BROKER?exchange=amq.topic x --subject twin && qbridge move --from $Q "
              "--to q && qbridge move --from $Q-other --to q");
    expect_output("x\nx", "qbridge move --from q --to $Q >&2 && qbridge receive $Q --all");
    broker_publish(broker_get_queue_name(), "nameless", nullptr);
    broker_publish(broker_get_queue_name(), "nameless", nullptr);
    expect_output(
        "1", "qbridge receive $Q --all --batch 1 2>&1 | grep -c 'could deliver the message twice'");
}

/* Publishes a fixed message to @p queue, as if a broker had added the header @p added_name. */
static void publish_with_added_header(const char *queue, const char *added_name,
                                      int64_t added_value, bool lists_headers)
{
    amqp_field_value_t listed = {.kind = AMQP_FIELD_KIND_UTF8,
                                 .value.bytes = amqp_cstring_bytes("shop")};
    amqp_table_entry_t headers[] = {
        {amqp_cstring_bytes("shop"),
         {.kind = AMQP_FIELD_KIND_UTF8, .value.bytes = amqp_cstring_bytes("Tokyo")}},
        {amqp_cstring_bytes(added_name), {.kind = AMQP_FIELD_KIND_I64, .value.i64 = added_value}},
        {amqp_cstring_bytes("x-qbridge-headers"),
         {.kind = AMQP_FIELD_KIND_ARRAY, .value.array = {1, &listed}}}};
    broker_publish(
        queue, "{\"id\":1}",
        &(amqp_basic_properties_t){._flags = AMQP_BASIC_MESSAGE_ID_FLAG | AMQP_BASIC_HEADERS_FLAG,
                                   .message_id = amqp_cstring_bytes("order-7"),
                                   .headers = {lists_headers ? 3 : 2, headers}});
}

TEST(headers_that_a_broker_adds_do_not_change_the_key)
{
    create_tables();
    publish_with_added_header(broker_get_queue_name(), "timestamp_in_ms", 1, false);
    publish_with_added_header(broker_get_queue_name(), "timestamp_in_ms", 2, false);
    publish_with_added_header(broker_get_queue_name(), "x-routed-by", 3, false);
    publish_with_added_header(broker_get_queue_name(), "added-by-a-plugin", 4, true);
    expect_output("moved 1 message", "qbridge " TAKE_FROM_BROKER " --limit 1");
    expect_output("moved 0 messages, 3 repeats ignored", "qbridge " TAKE_FROM_BROKER);

    publish_with_added_header(broker_get_queue_name(), "added-by-a-plugin", 5, true);
    expect_output(
        "{\"added-by-a-plugin\":\"5\",\"amqp-message-id\":\"order-7\",\"shop\":\"Tokyo\"}",
        "qbridge receive $Q --json | jq -cS .headers");

    expect_ok("qbridge send $Q hello --header shop=Tokyo");
    amqp_message_t message = broker_get_message(broker_get_queue_name());
    const amqp_table_t *headers = &message.properties.headers;
    const amqp_table_entry_t *list = &headers->entries[headers->num_entries - 1];
    assert_memory_equal(list->key.bytes, "x-qbridge-headers", list->key.len);
    assert_int_equal(list->value.value.array.num_entries, 1);
    assert_memory_equal(list->value.value.array.entries[0].value.bytes.bytes, "shop", 4);
    amqp_destroy_message(&message);
}

/* RabbitMQ 3.10 has the interceptor only as a third-party plugin. */
TEST(the_timestamp_interceptor_causes_no_duplicates)
{
    static const char configure[] =
        "$RABBITMQ ctl $BROKER_DIR eval 'persistent_term:put(message_interceptors, [%s]).'";
    create_tables();
    expect_ok(configure,
              "{rabbit_msg_interceptor_timestamp, #{overwrite => true, incoming => true}}");
    offer_items_twice(300);
    expect_ok(configure, "");
    expect_output("moved 300 messages, 300 repeats ignored", "qbridge move --from $Q --to q");
    expect_output("300", "qbridge peek q --json | grep -c timestamp_in_ms");
}

/* The rows are those that the previous release stored for these two messages. */
TEST(keys_that_the_previous_release_stored_still_match)
{
    create_tables();
    expect_ok("qbridge " TAKE_FROM_BROKER " && qbridge move --from $Q --to q");
    broker_declare_quorum_queue("released", nullptr, 0);
    run_sql("INSERT INTO qbridge_inbox VALUES (3537938636340567833, 1184379796106172919, 9e15), "
            "(7357423120881267821, 5238457817182994673, 9e15)");
    expect_ok("sqlite3 node/qbridge.db 'INSERT INTO inbox VALUES (800871588914836589, "
              "6043378135122347051, 9000000000000000, 0), (6637986299566530329, "
              "793507517804436781, 9000000000000000, 0)'");
    static const char *const commands[] = {"take --db \"$DB\" --table dst", "move --to q"};
    for (size_t i = 0; i < QB_COUNT(commands); i++) {
        publish_with_added_header("released", "timestamp_in_ms", 1, false);
        publish_with_added_header("released", "set-by-the-sender", 1, false);
        expect_output("moved 0 messages, 2 repeats ignored",
                      "qbridge %s --from \"$BROKER?queue=released\"", commands[i]);
    }
}

static void check_deduplication(server_kind server, client_kind client)
{
    use_new_database(server, client);
    create_tables();
    offer_items_twice(300);
    expect_ok("qbridge " TAKE_FROM_BROKER " --limit 10");
    expect_output("moved 290 messages, 300 repeats ignored",
                  "qbridge " TAKE_FROM_BROKER " --batch 100");
    expect_sql("300|300", COUNT_ROWS_SQL);
    expect_ready(broker_get_queue_name(), 0);
}

TEST(duplicates_have_no_effect_in_postgresql)
{
    check_deduplication(DEFAULT_CONFIG_POSTGRES, LIBPQ);
}

TEST(duplicates_have_no_effect_in_mariadb)
{
    check_deduplication(MARIADB, ODBC);
}

TEST(duplicates_have_no_effect_in_sqlite)
{
    check_deduplication(SQLITE, ODBC);
}

TEST(duplicates_have_no_effect_in_an_unknown_database)
{
    check_deduplication(POSTGRES, GENERIC_ODBC);
}

TEST(a_take_that_is_killed_at_any_step_duplicates_nothing)
{
    create_tables();
    run_sql("ALTER TABLE dst ADD CHECK (id <> 2)");
    for (int step = 1, status = KILLED; status == KILLED; step++) {
        offer_items(3);
        status = run_shell("FAULT_AT=%d qbridge-faulty " TAKE_FROM_BROKER, step);
        assert_true(status == KILLED || (status == 5 && step > 5));
        wait_until("$UNSANITIZED " TAKE_FROM_BROKER
                   "; $UNSANITIZED queue show dead-xact | grep 'depth: *1$' && $SQL "
                   "<<<'SELECT count(*) FROM dst' | grep -x 2");
        expect_ok("$UNSANITIZED " TAKE_FROM_BROKER);
        expect_each_once(3, true);
        expect_ok("$UNSANITIZED queue purge dead-xact");
    }
    expect_ready(broker_get_queue_name(), 0);
    expect_all_resolved();
}

TEST(two_bridges_that_race_for_one_message_insert_it_once)
{
    create_tables();
    offer_items_twice(1);
    /* The first job keeps its inbox row uncommitted until the second job blocks on that row. */
    const pid_t first = start_shell("FAULT_AT=marked:1 FAULT_DO='touch marked; wait-for-file go' "
                                    "qbridge-faulty " TAKE_FROM_BROKER " --limit 1");
    wait_until("test -e marked");
    const pid_t second = start_shell(
        "$UNSANITIZED --node other queue create q && qbridge --node other " TAKE_FROM_BROKER
        " >second.out");
    wait_until("$SQL <<<'SELECT count(*) FROM pg_locks WHERE NOT granted' | grep -x 1");
    expect_ok("touch go");
    assert_int_equal(wait_for_exit(first), 0);
    assert_int_equal(wait_for_exit(second), 0);
    expect_output("moved 0 messages, 1 repeat ignored", "cat second.out");
    expect_sql("1|1", COUNT_ROWS_SQL);
}

TEST(an_item_that_is_sent_again_is_not_a_duplicate)
{
    create_tables();
    run_sql("ALTER TABLE dst ADD CONSTRAINT odd CHECK (id <> 2)");
    offer_items(3);
    for (int round_trip = 0; round_trip < 2; round_trip++) {
        expect_output("moved 3 messages", "qbridge move --from $Q --to q");
        expect_ok("qbridge peek q --json | jq -c '[.id, .headers]' >ids%d", round_trip);
        expect_output("moved 3 messages", "qbridge move --from q --to $Q");
    }
    expect_ok("cmp ids0 ids1");
    expect_error(5, "odd", "qbridge " TAKE_FROM_BROKER);
    run_sql("ALTER TABLE dst DROP CONSTRAINT odd");
    expect_ok("qbridge queue requeue $Q && " FORWARD);
    expect_output("moved 1 message", "qbridge " TAKE_FROM_BROKER);
    expect_sql("3|3", COUNT_ROWS_SQL);
}

TEST(the_nodes_inbox_serves_queues_and_receivers)
{
    expect_ok("seq 5 | qbridge send $Q --lines");
    expect_exit(KILLED, "FAULT_AT=unacknowledged:1 qbridge-faulty move --from $Q --to q --limit 3");
    expect_ready(broker_get_queue_name(), 5);
    expect_output("moved 1 message, 3 repeats ignored", "qbridge move --from $Q --to q --limit 1");
    expect_output("1\n2\n3\n4", "qbridge peek q");
    expect_exit(KILLED, "FAULT_AT=unacknowledged:1 qbridge-faulty receive $Q");
    assert_string_equal(get_last_stdout(), "5");
    expect_ready(broker_get_queue_name(), 1);
    expect_exit(3, "qbridge receive $Q");
    expect_ready(broker_get_queue_name(), 0);
}

TEST(inboxes_are_pruned_and_have_a_format)
{
    create_tables();
    offer_items(8);
    expect_ok(
        "qbridge " TAKE_FROM_BROKER
        " --limit 2 && qbridge take --from \"$Q&remember=1ms\" --db \"$DB\" --table dst --limit 3");
    expect_sql("5", "SELECT count(*) FROM qbridge_inbox WHERE series >= 0");
    expect_ok("qbridge move --from \"$Q&remember=1ms\" --to q --limit 2 && qbridge move --from $Q "
              "--to q && qbridge " TAKE_FROM_BROKER);
    expect_sql("2", "SELECT count(*) FROM qbridge_inbox WHERE series >= 0");
    expect_output("1", "sqlite3 node/qbridge.db 'SELECT count(*) FROM inbox'");
    run_sql("UPDATE qbridge_inbox SET digest = 2 WHERE series = -1");
    expect_error(1, "has format 2, and needs a newer qbridge", "qbridge " TAKE_FROM_BROKER);
}

int run_dedup_tests(void)
{
    const struct CMUnitTest tests[] = {
        BROKER_TEST(similar_messages_are_not_duplicates),
        BROKER_TEST(headers_that_a_broker_adds_do_not_change_the_key),

        BROKER_TEST(keys_that_the_previous_release_stored_still_match),
        BROKER_TEST(duplicates_have_no_effect_in_postgresql),
        BROKER_TEST(duplicates_have_no_effect_in_mariadb),
        BROKER_TEST(duplicates_have_no_effect_in_sqlite),
        BROKER_TEST(duplicates_have_no_effect_in_an_unknown_database),
        BROKER_TEST(a_take_that_is_killed_at_any_step_duplicates_nothing),
        BROKER_TEST(two_bridges_that_race_for_one_message_insert_it_once),
        BROKER_TEST(an_item_that_is_sent_again_is_not_a_duplicate),
        BROKER_TEST(the_nodes_inbox_serves_queues_and_receivers),
        BROKER_TEST(inboxes_are_pruned_and_have_a_format),
    };
    const struct CMUnitTest version_4_tests[] = {
        BROKER_TEST(the_timestamp_interceptor_causes_no_duplicates),
    };
    int failure_count = cmocka_run_group_tests(tests, nullptr, nullptr);
    if (broker_is_version_4())
        failure_count += cmocka_run_group_tests(version_4_tests, nullptr, nullptr);
    return failure_count;
}

#include "rabbitmq/suite.h"

#include "base/wait.h"

#include <signal.h>

void offer_items(int count)
{
    fill_source(count);
    expect_ok("$UNSANITIZED " OFFER_TO_BROKER);
}

const char *start_queue_proxy(const char *name)
{
    return format_string("amqp://bridge:" BROKER_PASSWORD "@127.0.0.1:%d?queue=%s",
                         start_fault_proxy(name, broker_get_port()), broker_get_queue_name());
}

void offer_items_twice(int count)
{
    fill_source(count);
    expect_ok("touch link.cut");

    expect_ok("$UNSANITIZED offer --db \"$DB\" --table src --all --to %s && rm link.cut",
              start_queue_proxy("link"));
    expect_exit(KILLED, "QBRIDGE_AMQP_PASSWORD=" BROKER_PASSWORD
                        " FAULT_AT=worked:1 qbridge-faulty forward");
    expect_ok(FORWARD);
    expect_ready(broker_get_queue_name(), 2 * count);
}

const char *use_declared_queue(const char *suffix, unsigned flags, const char *arguments)
{
    const char *queue = format_string("%s-%s", broker_get_queue_name(), suffix);
    broker_declare_queue(queue, flags, arguments);
    setenv("Q", format_string("%s?queue=%s", getenv("BROKER"), queue), 1);
    return queue;
}

void use_queue_with_limit(int delivery_limit)
{
    use_declared_queue("limited", 0,
                       format_string("x-queue-type=quorum x-delivery-limit=%d", delivery_limit));
}

void expect_prompt_stop(pid_t job)
{
    const int64_t started_at = qb_monotonic_ms();
    kill(job, SIGTERM);
    const int status = wait_for_exit(job);
    expect_exit(status, "cat jobs.log >&2");
    assert_in_range(qb_monotonic_ms() - started_at, 0, scale_timeout(4000));
}

int main(void)
{
    int failure_count = 0;
    failure_count += run_message_tests();
    failure_count += run_dedup_tests();
    failure_count += run_outage_tests();
    failure_count += run_redelivery_tests();
    failure_count += run_declaration_tests();
    failure_count += run_handler_tests();
    failure_count += run_address_tests();
    return failure_count;
}

/* The list of brokers, and queue addresses as text. */
#include "harness/api.h"

#include <stdlib.h>

static void expect_redaction_removes_password(void *broker_count, const qbr_broker_info *broker)
{
    const char *after_scheme = strstr(broker->address_example, "://") + strlen("://");
    const char *address = format_string("%suser:s3cret@%s", broker->schemes[0], after_scheme);
    const char *argument = format_string("--to=%s", address);
    assert_ptr_equal(qbr_address_find_broker(argument), argument + strlen("--to="));

    char *redacted = nullptr;
    assert_ok(qbr_address_redact(&redacted, address, &error));
    assert_null(strstr(redacted, "s3cret"));
    assert_ptr_equal(qbr_address_find_broker(redacted), redacted);
    free(redacted);
    ++*(size_t *)broker_count;
}

TEST(the_address_of_each_broker_is_found_and_redacted)
{
    size_t broker_count = 0;
    qbr_broker_list(expect_redaction_removes_password, &broker_count);
    assert_true(broker_count > 0);
}

TEST(redaction_keeps_a_peer_address_and_rejects_an_invalid_address)
{
    char *redacted = nullptr;
    assert_null(qbr_address_find_broker("tokyo/offered"));
    assert_ok(qbr_address_redact(&redacted, "tokyo/offered", &error));
    assert_string_equal(redacted, "tokyo/offered");
    free(redacted);
    assert_int_equal(qbr_address_redact(&redacted, "other://user:s3cret@host", &error), QBR_USAGE);
    assert_null(redacted);
    assert_null(strstr(error.message, "s3cret"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        API_TEST(the_address_of_each_broker_is_found_and_redacted),
        API_TEST(redaction_keeps_a_peer_address_and_rejects_an_invalid_address),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

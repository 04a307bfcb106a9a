#include "harness/scenarios.h"

void send_lines(const char *bodies)
{
    setenv("BODIES", bodies, 1);
    expect_ok("tr ' ' '\\n' <<<\"$BODIES\" | $UNSANITIZED send q --lines");
}

void expect_dead_letter(const char *reason)
{
    assert_int_equal(get_queue_depth("dead-xact"), 1);
    assert_contains(capture_output("$UNSANITIZED receive dead-xact --json"), reason);
}

const char *use_new_user(void)
{
    const char *name = format_string("user_%s", get_database_name());
    run_sql("CREATE USER %s", name);
    setenv("DB", capture_output("sed -E 's,(//|UID=)(postgres|root),\\1%s,' <<<\"$DB\"", name), 1);
    return name;
}

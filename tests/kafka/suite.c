#include "kafka/suite.h"

void offer_items(int count)
{
    fill_source(count);
    expect_ok("$UNSANITIZED " OFFER_TO_TOPIC " --group '{id}'");
}

int main(void)
{
    return run_sending_tests() + run_taking_tests() + run_debezium_tests();
}

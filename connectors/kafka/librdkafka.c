#include "kafka/librdkafka.h"

librdkafka_table rdk;

qbr_status librdkafka_load(qbr_error *error)
{
    static const char *const names[] = {LIBRDKAFKA_FUNCTIONS(QB_LIBRARY_NAME) nullptr};
    static qb_library library = {.file = "librdkafka.so.1", .names = names, .table = &rdk};
    return qb_library_load(&library, error);
}

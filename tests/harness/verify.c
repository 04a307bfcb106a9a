#include "harness/verify.h"

void use_database_pair(database_pair pair)
{
    use_new_database(pair.replica_server, pair.replica_client);
    setenv("REPLICA", format_string("%s", getenv("DB")), 1);
    setenv("REPLICA_SQL", format_string("%s", getenv("SQL")), 1);
    use_new_database(pair.source_server, pair.source_client);
}

const char *run_replica_sql(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *sql = vformat_string(format, arguments);
    va_end(arguments);
    const char *source_client = format_string("%s", getenv("SQL"));
    setenv("SQL", format_string("%s", getenv("REPLICA_SQL")), 1);
    const char *rows = run_sql("%s", sql);
    setenv("SQL", source_client, 1);
    return rows;
}

const char *list_differences(int exit_code, const char *options)
{
    expect_exit(
        exit_code,
        VERIFY
        "--json %s >verify.json 2>verify.log; code=$?; cat verify.json verify.log >&2; exit $code",
        options);
    return capture_output("list-differences <verify.json");
}

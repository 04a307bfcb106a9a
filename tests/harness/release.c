#include "harness/release.h"

#include <fcntl.h>
#include <sys/stat.h>

/* The part of a store's fingerprint that identifies @p path, in the released format. */
static const char *get_file_fingerprint(const char *path)
{
    struct statx info = {0};
    assert_int_equal(statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &info), 0);
    if (!(info.stx_mask & STATX_BTIME))
        info.stx_btime = (struct statx_timestamp){0};
    return format_string("%llx:%llx.%x;", info.stx_ino, (unsigned long long)info.stx_btime.tv_sec,
                         info.stx_btime.tv_nsec);
}

void relocate_node(const char *directory)
{
    expect_ok("sqlite3 %s/qbridge.db \"UPDATE node SET fingerprint = '%s%s';"
              "UPDATE peer SET token_file = replace(token_file, '/fixture', '$(pwd -P)');"
              "UPDATE run_resource SET address = replace(address, '/fixture', '$(pwd -P)')\"",
              directory, get_file_fingerprint(format_string("%s/qbridge.db", directory)),
              get_file_fingerprint(format_string("%s/qbridge.lock", directory)));
}

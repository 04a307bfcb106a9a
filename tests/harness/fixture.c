#include "harness/fixture.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define FIXTURE_SCRIPT "\"$SOURCE/tests/harness/fixture\""

static void remove_private_fixture(void)
{
    run_shell(FIXTURE_SCRIPT " cleanup '%s/fixture'", get_scratch_root());
}

/* Returns the absolute path of the existing entry @p name of the fixture, with no symbolic link. */
static const char *resolve_fixture_path(const char *name)
{
    const char *link = getenv("TEST_FIXTURE");
    if (!link) {
        link = format_string("%s/fixture", get_scratch_root());
        if (access(link, F_OK) != 0) {
            expect_ok(FIXTURE_SCRIPT " setup '%s'", link);
            atexit(remove_private_fixture);
        }
    }
    char *resolved = realpath(format_string("%s/%s", link, name), nullptr);
    if (!resolved)
        fail_msg("the fixture directory \"%s\" does not exist", link);
    const char *path = format_string("%s", resolved);
    free(resolved);
    return path;
}

/* Returns a descriptor that holds the lock of @p path, or -1 if flock() with @p flags fails. */
static int lock_path(const char *path, int flags)
{
    const int file = open(format_string("%s.lock", path), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    assert_true(file >= 0);
    if (flock(file, LOCK_EX | flags) == 0)
        return file;
    close(file);
    return -1;
}

void lock_server_directory(const char *prefix, char directory[static FIXTURE_PATH_SIZE])
{
    const char *servers = resolve_fixture_path("servers");
    for (int index = 0; index < 1000; index++) {
        assert_in_range(snprintf(directory, FIXTURE_PATH_SIZE, "%s/%s-%d", servers, prefix, index),
                        0, FIXTURE_PATH_SIZE - 1);
        if (lock_path(directory, LOCK_NB) >= 0)
            return;
    }
    fail_msg("cannot lock a directory for %s in \"%s\"", prefix, servers);
}

const char *get_shared_directory(const char *name, const char *build_command)
{
    const char *directory = format_string("%s/%s", resolve_fixture_path("."), name);
    const int lock = lock_path(directory, 0);
    int status = 0;
    assert_true(lock >= 0);
    if (access(format_string("%s/.complete", directory), F_OK) != 0)
        status = run_shell("rm -rf '%s' && mkdir '%s' && cd '%s' && %s && touch .complete",
                           directory, directory, directory, build_command);
    close(lock);
    check_exit(0, status, __FILE__, __LINE__);
    return directory;
}

#include "harness/harness.h"

#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <regex.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/wait.h"
#include "harness/cases.h"

static char scratch_directory[256];
static unsigned case_number;
static qb_arena string_arena;
static const char *last_command = "";
static const char *stdout_text = "";
static const char *stderr_text = "";
static pid_t background_pids[64]; /* Background commands that have not been waited for. */

const char *vformat_string(const char *format, va_list arguments)
{
    char *formatted = nullptr;
    assert_true(vasprintf(&formatted, format, arguments) >= 0);
    const char *arena_copy = qb_arena_copy_text(&string_arena, formatted);
    free(formatted);
    return arena_copy;
}

#define FORMAT_VARARGS(result, format)                                                             \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    const char *(result) = vformat_string(format, arguments);                                      \
    va_end(arguments)

const char *format_string(const char *format, ...)
{
    FORMAT_VARARGS(formatted, format);
    return formatted;
}

/* Uses posix_spawnp(), since fork() would copy the sanitizers' memory mappings, which takes longer
 * than most commands do. */
static pid_t spawn_shell(const char *script, bool capture)
{
    const int flags = O_WRONLY | O_CREAT | (capture ? O_TRUNC : O_APPEND);
    char shell_arguments[][10] = {"bash", "-o", "pipefail", "-c"};
    char *script_copy = strdup(script);
    posix_spawn_file_actions_t file_actions;
    posix_spawnattr_t attributes;
    pid_t child = 0;
    posix_spawn_file_actions_init(&file_actions);
    posix_spawn_file_actions_addopen(&file_actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&file_actions, STDOUT_FILENO, capture ? ".out" : "jobs.log",
                                     flags, 0600);
    posix_spawn_file_actions_addopen(&file_actions, STDERR_FILENO, capture ? ".err" : "jobs.log",
                                     flags, 0600);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const int error_code =
        posix_spawnp(&child, "bash", &file_actions, &attributes,
                     (char *[]){shell_arguments[0], shell_arguments[1], shell_arguments[2],
                                shell_arguments[3], script_copy, nullptr},
                     environ);
    posix_spawn_file_actions_destroy(&file_actions);
    posix_spawnattr_destroy(&attributes);
    free(script_copy);
    assert_int_equal(error_code, 0);
    return child;
}

int wait_for_exit(pid_t pid)
{
    int status = 0;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    for (size_t i = 0; i < QB_COUNT(background_pids); i++)
        background_pids[i] = background_pids[i] == pid ? 0 : background_pids[i];
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

const char *read_text_file(const char *path)
{
    struct stat info = {0};
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    assert_true(file >= 0 && fstat(file, &info) == 0);
    char *bytes = qb_arena_alloc(&string_arena, (size_t)info.st_size + 1);
    const ssize_t size = read(file, bytes, (size_t)info.st_size);
    assert_true(size >= 0);
    bytes[size - (size > 0 && bytes[size - 1] == '\n')] = '\0';
    close(file);
    return bytes;
}

static bool has_sanitizer_report(const char *text)
{
    regex_t pattern;
    assert_int_equal(regcomp(&pattern, SANITIZER_REPORT, REG_EXTENDED | REG_NOSUB), 0);
    const bool has_match = regexec(&pattern, text, 0, nullptr, 0) == 0;
    regfree(&pattern);
    return has_match;
}

static int run_script(const char *script)
{
    const int status = wait_for_exit(spawn_shell(last_command = script, true));
    stdout_text = read_text_file(".out");
    stderr_text = read_text_file(".err");
    /* A pipeline or an expected failure must not hide a sanitizer's report. */
    if (has_sanitizer_report(stderr_text))
        fail_msg("%s\n%s", script, stderr_text);
    return status;
}

int run_shell(const char *format, ...)
{
    FORMAT_VARARGS(script, format);
    return run_script(script);
}

const char *capture_output(const char *format, ...)
{
    FORMAT_VARARGS(script, format);
    check_exit(0, run_script(script), __FILE__, __LINE__);
    return stdout_text;
}

pid_t start_shell(const char *format, ...)
{
    FORMAT_VARARGS(script, format);
    size_t slot = 0;
    while (slot + 1 < QB_COUNT(background_pids) && background_pids[slot] != 0)
        slot++;
    return background_pids[slot] = spawn_shell(script, false);
}

void wait_until(const char *format, ...)
{
    FORMAT_VARARGS(script, format);
    const int64_t started_at = qb_monotonic_ms();
    for (int64_t attempt_started_at = started_at; run_script(script) != 0;
         attempt_started_at = qb_monotonic_ms()) {
        const int64_t now = qb_monotonic_ms();
        if (now - started_at > scale_timeout(30000))
            fail_msg("never succeeded: %s\n%s", script, stderr_text);
        /* Each attempt starts processes, so a slow command or a long wait polls less often. */
        const int64_t interval_ms = now - attempt_started_at + (now - started_at) / 8;
        qb_sleep(5 + (int64_t)qb_min((size_t)interval_ms, 250), nullptr);
    }
}

const char *get_last_stdout(void)
{
    return stdout_text;
}

const char *get_last_stderr(void)
{
    return stderr_text;
}

void check_exit(int expected, int actual, const char *file, int line)
{
    if (actual == expected)
        return;
    print_error("%.2000s\nended with %d, not %d\n%.2000s\n%.4000s\n", last_command, actual,
                expected, stdout_text, stderr_text);
    _fail(file, line);
}

void check_contains(const char *haystack, const char *needle, const char *file, int line)
{
    if (strstr(haystack, needle))
        return;
    print_error("\"%s\" is not in:\n%.4000s\n", needle, haystack);
    _fail(file, line);
}

long get_queue_depth(const char *queue)
{
    const char *found =
        strstr(capture_output("$UNSANITIZED queue show %s --json", queue), "\"depth\":");
    assert_non_null(found);
    return strtol(found + strlen("\"depth\":"), nullptr, 10);
}

uint32_t random_below(uint64_t *seed, uint32_t bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 33) % bound;
}

static void kill_background_processes(void)
{
    for (size_t i = 0; i < QB_COUNT(background_pids); i++) {
        if (background_pids[i] != 0) {
            kill(-background_pids[i], SIGKILL);
            wait_for_exit(background_pids[i]);
        }
    }
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    remove(path);
    return 0;
}

static void remove_directory(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void remove_scratch_root(void)
{
    kill_background_processes();
    remove_directory(scratch_directory);
    qb_arena_free(&string_arena);
}

static const char *get_scratch_parent(void)
{
    static const char *const variables[] = {"SCRATCH_TMPDIR", "TMPDIR"};
    for (size_t i = 0; i < QB_COUNT(variables); i++) {
        const char *directory = getenv(variables[i]);
        if (directory && directory[0])
            return directory;
    }
    return "/tmp";
}

/* See "Sanitizers" in docs/testing.md. */
static bool uses_sanitized_command(void)
{
    static const size_t sampling_interval = 4;
    if (is_long_run() || getenv("TEST_SANITIZE_ALL"))
        return true;
    return !getenv("TEST_IS_REPETITIVE") &&
           (!getenv("TEST_IS_SAMPLED") || get_selected_case_index() % sampling_interval == 0);
}

const char *get_scratch_root(void)
{
    if (scratch_directory[0])
        return scratch_directory;
    snprintf(scratch_directory, sizeof scratch_directory, "%s/qbridge-test-XXXXXX",
             get_scratch_parent());
    assert_true(mkdtemp(scratch_directory) && chmod(scratch_directory, 0755) == 0 &&
                chdir(scratch_directory) == 0);
    atexit(remove_scratch_root);
    /* Isolate the tests from the user's environment variables and password files. */
    for (size_t i = 0; environ[i];) {
        if (strncmp(environ[i], "PG", 2) == 0 || strncmp(environ[i], "QBRIDGE", 7) == 0)
            unsetenv(format_string("%.*s", (int)strcspn(environ[i], "="), environ[i]));
        else
            i++;
    }
    setenv("PGPASSFILE", format_string("%s/no-pgpass", scratch_directory), 1);
    unsetenv("MYSQL_PWD");
    setenv("PATH", format_string(BINARY_DIR ":" SOURCE_DIR "/tests/scripts:%s", getenv("PATH")), 1);
    if (!uses_sanitized_command())
        setenv("PATH",
               format_string("%s:%s", dirname((char[]){UNSANITIZED_PROGRAM}), getenv("PATH")), 1);
    setenv("REPEATED_FAULTY", is_long_run() ? "qbridge-faulty" : UNSANITIZED_PROGRAM "-faulty", 1);
    setenv("SOURCE", SOURCE_DIR, 1);
    setenv("UNSANITIZED", UNSANITIZED_PROGRAM, 1);
    setenv("TEST_TIMEOUT_SCALE", "1", 0);
    setenv("LC_ALL", "C.UTF-8", 1);
    set_asan_symbolize(true);
    setenv("UBSAN_OPTIONS", "exitcode=99:print_stacktrace=1", 1);
    return scratch_directory;
}

void set_asan_symbolize(bool enabled)
{
    static const char *inherited_options;
    if (!inherited_options) {
        const char *options = getenv("ASAN_OPTIONS");
        inherited_options = strdup(options ? options : "");
        assert_non_null(inherited_options);
    }
    setenv(
        "ASAN_OPTIONS",
        format_string("%s:exitcode=99:symbolize=%d", inherited_options, enabled || is_long_run()),
        1);
}

int64_t scale_timeout(int64_t timeout)
{
    const char *scale = getenv("TEST_TIMEOUT_SCALE");
    return timeout * (scale ? strtol(scale, nullptr, 10) : 1);
}

unsigned get_case_number(void)
{
    return case_number;
}

bool is_long_run(void)
{
    return getenv("LONG_TESTS") != nullptr;
}

int setup_directory(void **state)
{
    (void)state;
    kill_background_processes();
    qb_arena_clear(&string_arena);
    const char *directory = format_string("%s/test%u", get_scratch_root(), ++case_number);
    assert_true(mkdir(directory, 0755) == 0 && chdir(directory) == 0);
    setenv("QBRIDGE_NODE", format_string("%s/node", directory), 1);
    remove_directory(format_string("../test%u", case_number - 1));
    set_asan_symbolize(true);
    return 0;
}

int setup_node(void **state)
{
    setup_directory(state);
    expect_ok("$UNSANITIZED queue create q");
    return 0;
}

/* The installed package, and the commands that the manual shows. */
#include "harness/fixture.h"
#include "harness/peers.h"

#include <stdlib.h>
#include <unistd.h>

/* Runs the file "script" as a non-root user, with the installation in @p prefix on the PATH. */
static void run_as_user(const char *prefix)
{
    expect_ok("rm -rf home && mkdir -m 777 home && cd home && %s env -i HOME=$PWD PATH=$(dirname "
              "$PWD)/%s/bin:/usr/bin:/bin bash -e ../script",
              geteuid() == 0 ? "setpriv --reuid 65534 --regid 65534 --clear-groups" : "", prefix);
}

/* Returns a shell command that prints the code blocks of @p page that are tagged @p language. */
static const char *format_code_blocks_command(const char *page, const char *language)
{
    return format_string("sed -n '/^```%s$/,/^```$/{/^```/!p}' \"$SOURCE/%s\"", language, page);
}

static void write_program(void)
{
    expect_ok(
        "mkdir -p app && cat >app/main.c <<'END'\n#include <qbridge.h>\n#include <stdio.h>\nint "
        "main(void) { qbr_node *node; qbr_error error;\n"
        "if (qbr_node_open(&node, NULL, QBR_NODE_MEMORY, &error) || qbr_queue_create(node, \"q\", "
        "NULL, &error)) return 1;\nqbr_node_close(node); return puts(\"works\") < 0; }\nEND");
}

static void build_with_cmake(const char *import_commands, const char *options)
{
    expect_ok("printf '%%s\\n' 'cmake_minimum_required(VERSION 4.4)' 'project(app C)' '%s' "
              "'add_executable(app main.c)' "
              "'target_link_libraries(app PRIVATE qbridge::qbridge)' >app/CMakeLists.txt && rm -rf "
              "app/build && "
              "cmake -S app -B app/build %s && cmake --build app/build -j 2",
              import_commands, options);
    expect_output("works", "app/build/app");
}

static void expect_programs_build_against(const char *prefix)
{
    write_program();
    expect_output("works",
                  "export PKG_CONFIG_PATH=$(dirname $(find $PWD/%s -name qbridge.pc)) && cc -o "
                  "app/plain app/main.c $(pkg-config --cflags --libs qbridge) && "
                  "LD_LIBRARY_PATH=$PKG_CONFIG_PATH/.. app/plain",
                  prefix);
    build_with_cmake("find_package(qbridge 0.1 REQUIRED)",
                     format_string("-DCMAKE_PREFIX_PATH=$PWD/%s", prefix));
}

/* A cmocka setup: setup_directory(), with the Debian package in "package", unpacked in "root". */
static int setup_package(void **state)
{
    setup_directory(state);
    const char *directory = get_shared_directory(
        "package", "cpack --config \"${UNSANITIZED%/*}/CPackConfig.cmake\" -B $PWD/package && "
                   "dpkg-deb -x package/qbridge_*.deb root");
    expect_ok("ln -s '%s'/{package,root} .", directory);
    return 0;
}

TEST(the_package_is_complete_and_declares_its_dependencies)
{
    static const char *const dependencies[] = {"libpq5",   "libsqlite3-0",    "libodbc",
                                               "libcurl4", "libmicrohttpd12", "libyajl2",
                                               "libinih1", "librabbitmq4",    "librdkafka1"};
    expect_ok("dpkg-deb -f package/qbridge_*.deb Depends");
    for (size_t i = 0; i < QB_COUNT(dependencies); i++)
        assert_contains(get_last_stdout(), dependencies[i]);
    expect_ok("cd root/usr && ls share/qbridge/schemas/{openapi.json,postgresql/marker.sql} "
              "share/doc/qbridge/docs/operations.md lib/systemd/system/qbridge.service && "
              "readelf -d $(find . -name libqbridge.so) | grep -F '[libqbridge.so.0]'");
    expect_ok("$UNSANITIZED node init && root/usr/bin/qbridge serve --config "
              "root/usr/share/qbridge/qbridge.ini --check");
    expect_programs_build_against("root/usr");
}

TEST(the_manual_page_and_the_completions_list_the_commands)
{
    assert_contains(
        capture_output(
            "zcat root/usr/share/man/man1/qbridge.1.gz | groff -man -ww -Tascii -P-cbou"),
        "--on-conflict dead-letter|update|discard");
    assert_string_equal(get_last_stderr(), "");
    expect_ok("$UNSANITIZED queue create orders");
    expect_output("queue\npurge\n--table\nmarker\norders",
                  "complete.bash root/usr/share/bash-completion/completions/qbridge qu 'queue pu' "
                  "'take --ta' 'offer --commit m' 'peek or'");
    expect_ok("complete.zsh root/usr/share/zsh/vendor-completions "
              "qu 'queue pu' 'take --ta' 'offer --commit m' 'peek or'");
    assert_string_equal(get_last_stdout(),
                        "qbridge queue\nqbridge queue purge\nqbridge take --table\nqbridge offer "
                        "--commit marker\nqbridge peek orders");
}

TEST(the_readme_and_the_first_page_work_for_an_ordinary_user)
{
    use_new_database(DEFAULT_CONFIG_POSTGRES, LIBPQ);
    run_sql("CREATE ROLE shopkeeper LOGIN; CREATE DATABASE shop OWNER shopkeeper");
    const char *const pages[] = {"README.md", "docs/getting-started.md"};
    for (size_t i = 0; i < QB_COUNT(pages); i++) {
        expect_ok("%s | print-manual-script %d %d >script",
                  format_code_blocks_command(pages[i], "sh"), get_server_port(), find_free_port());
        run_as_user("root/usr");
        const char *actual = get_last_stdout();
        qb_span expected = qb_span_from_text(
            capture_output("%s | grep .", format_code_blocks_command(pages[i], "text")));
        while (expected.data) {
            const qb_span line = qb_span_split(&expected, '\n');
            assert_contains(actual, format_string("%.*s", (int)line.size, line.data));
        }
    }
}

TEST(each_common_usage_error_has_a_hint)
{
    static const char *const cases[][2] = {
        {"--db sqlite:shop.db --table t --all --to typo", "qbridge queue create"},
        {"--db shop.db --table t --all --to q", "starts with postgresql://"},
        {"--db sqlite:typo.db --table t --all --to q", "the path of a file that exists"},
        {"--db sqlite:shop.db --table typo --all --to q", "check the spelling"},
        {"--db sqlite:shop.db --table t --to q", "either --where or --all"},
        {"--db sqlite:shop.db --table t --where wanted --to q", "the table's own columns"},
        {"--db sqlite:shop.db --table t --where id = 1 --to q", "is a quote missing"},
        {"--db postgresql:///shop?host=$PWD --table t --all --to q",
         "check that the server is running"},
        {"--db mariadb://me@127.0.0.1:$PORT/shop --table t --all --to q", "$MYSQL_PWD"},
    };
    expect_ok("$UNSANITIZED queue create q && sqlite3 shop.db 'CREATE TABLE t (id integer)'");
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        assert_in_range(run_shell("PORT=%d; qbridge offer %s", find_free_port(), cases[i][0]), 1,
                        2);
        assert_contains(get_last_stderr(), cases[i][1]);
    }
}

TEST(the_http_page_works)
{
    const int port = find_free_port();
    start_shell("$UNSANITIZED queue create offered && exec qbridge serve --listen 127.0.0.1:%d",
                port);
    wait_until("grep listening jobs.log");
    assert_contains(capture_output("%s | sed s/7801/%d/ | no_proxy='*' bash -e",
                                   format_code_blocks_command("docs/http.md", "sh"), port),
                    "{\"messages\":1}");
    expect_ok("%s >example.ini && qbridge serve --check --config example.ini",
              format_code_blocks_command("docs/configuration.md", "ini"));
}

TEST(a_clone_without_the_optional_parts_works_after_its_source_is_deleted)
{
    use_new_database(DEFAULT_CONFIG_POSTGRES, LIBPQ);
    run_sql("CREATE TABLE t (id integer); INSERT INTO t VALUES (7)");
    expect_ok("create-source-repository origin");
    write_program();
    build_with_cmake(
        "include(FetchContent)\nFetchContent_Declare(qbridge GIT_REPOSITORY ${ORIGIN} GIT_TAG "
        "main)\nFetchContent_MakeAvailable(qbridge)",
        "-DORIGIN=file://$PWD/origin -DQBRIDGE_ODBC=OFF -DQBRIDGE_HTTP=OFF -DQBRIDGE_RABBITMQ=OFF "
        "-DQBRIDGE_KAFKA=OFF");
    expect_ok("cmake --install app/build --prefix prefix && rm -rf origin app");
    expect_exit(1, "grep -E 'lib(odbc|curl|microhttpd|rabbitmq|rdkafka)[.]so' prefix/bin/qbridge");
    expect_ok("echo 'qbridge queue create q; qbridge offer --db %s --table t --all --to q; qbridge "
              "peek q' >script",
              getenv("DB"));
    run_as_user("prefix");
    assert_string_equal(get_last_stdout(), "moved 1 row\n{\"id\":7}");
    expect_error(1, "built without ODBC",
                 "prefix/bin/qbridge queue create q && prefix/bin/qbridge offer --db sqlite:x "
                 "--table t --all --to q");
    expect_error(1, "built without a server", "prefix/bin/qbridge serve");
    expect_programs_build_against("prefix");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_package_is_complete_and_declares_its_dependencies,
                               setup_package),
        cmocka_unit_test_setup(the_manual_page_and_the_completions_list_the_commands,
                               setup_package),
        cmocka_unit_test_setup(the_readme_and_the_first_page_work_for_an_ordinary_user,
                               setup_package),
        cmocka_unit_test_setup(each_common_usage_error_has_a_hint, setup_directory),
        cmocka_unit_test_setup(the_http_page_works, setup_directory),
    };
    /* This case compiles the whole project again. */
    const struct CMUnitTest long_tests[] = {
        cmocka_unit_test_setup(a_clone_without_the_optional_parts_works_after_its_source_is_deleted,
                               setup_directory),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr) +
           (is_long_run() ? cmocka_run_group_tests(long_tests, nullptr, nullptr) : 0);
}

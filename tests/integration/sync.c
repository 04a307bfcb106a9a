/* sync, and take --apply. */
#include <signal.h>

#include "harness/items.h"
#include "harness/sync.h"

static const struct {
    server_kind server;
    client_kind client;
} KINDS[] = {{POSTGRES, LIBPQ}, {MARIADB, ODBC}, {SQLITE, ODBC}, {DEFAULT_CONFIG_POSTGRES, ODBC}};

static void setup_database(size_t kind)
{
    use_new_database(KINDS[kind].server, KINDS[kind].client);
    create_tables();
    fill_source(2);
    run_sql("CREATE TABLE copy (id integer PRIMARY KEY, note varchar(40))");
    expect_ok("$UNSANITIZED queue purge q");
}

static const char *receive_all_changes(const char *filter)
{
    return capture_output(
        "{ $UNSANITIZED receive q --all || [ $? = 3 ]; } | jq -rc '%s' | paste -sd ' '", filter);
}

static const char *count_sync_objects(size_t kind)
{
    return run_sql("SELECT count(*) FROM %s LIKE 'qbridge%%' AND %s NOT IN ('qbridge_marker', "
                   "'qbridge_binding')",
                   KINDS[kind].server == SQLITE ? "sqlite_schema WHERE name"
                   : KINDS[kind].server == MARIADB
                       ? "information_schema.tables WHERE table_schema = database() AND table_name"
                       : "information_schema.tables WHERE table_name",
                   KINDS[kind].server == SQLITE ? "name" : "table_name");
}

TEST(changes_have_an_envelope_and_remove_drops_every_sync_object)
{
    for (size_t kind = 0; kind < QB_COUNT(KINDS); kind++) {
        setup_database(kind);
        assert_contains(capture_output(SYNC "src --dry-run | tee script.sql"), " TRIGGER ");
        assert_string_equal(count_sync_objects(kind), "0");
        expect_output("moved 2 changes", SYNC "src");
        expect_output("moved 0 changes", SYNC "src");
        run_sql(
            "INSERT INTO src VALUES (3, NULL); UPDATE src SET id = 4, note = 'a \"b\", \\c' WHERE "
            "id = 1;"
            "BEGIN; DELETE FROM src; ROLLBACK; DELETE FROM src WHERE id = 2");
        expect_output("moved 3 changes", SYNC "src --remove");
        expect_output("src src 5",
                      "qbridge peek q --json | jq -r '.subject + \" \" + (.body | "
                      "fromjson.source.table)' | uniq -c | awk '{ print $2, $3, $1 }'");
        assert_string_equal(
            receive_all_changes("[.op, .key.id, .before, .after]"),
            "[\"r\",1,null,{\"id\":1,\"note\":\"item 1\"}] [\"r\",2,null,{\"id\":2,\"note\":\"item "
            "2\"}] "
            "[\"c\",3,null,{\"id\":3,\"note\":null}] "
            "[\"u\",4,{\"id\":1,\"note\":\"item 1\"},{\"id\":4,\"note\":\"a \\\"b\\\", \\\\c\"}] "
            "[\"d\",2,{\"id\":2,\"note\":\"item 2\"},null]");
        assert_string_equal(count_sync_objects(kind), "0");
        run_sql("DELETE FROM src");
        expect_error(1, "no table feeds", SYNC "src --remove");
        expect_ok("$SQL <script.sql");
    }
}

/* Asserts that the snapshot and the triggers each encode the rows of @p table as an offer does. */
static void expect_changes_match_offer(const char *table, const char *refill)
{
    expect_ok(SYNC "%s && qbridge receive q --all >changes", table);
    expect_ok("qbridge offer --db \"$DB\" --table %s --all --to q && qbridge peek q >offered",
              table);
    expect_ok("TZ=Asia/Tokyo PGTZ=Asia/Tokyo PGDATESTYLE=German PGOPTIONS='-c extra_float_digits=0 "
              "-c bytea_output=escape' $SQL <<<\"%s\"",
              refill);
    expect_ok("qbridge queue purge q; " SYNC "%s && qbridge receive q --all >>changes", table);
    for (const char *operation = "rc"; *operation; operation++)
        expect_ok("sed -n 's/^{.op.:.%c.,.*,.before.:null,.after.:\\(.*\\),.source.:.*/\\1/p' "
                  "changes | sort | diff - <(sort offered)",
                  *operation);
    expect_ok("test -s offered");
}

TEST(a_row_is_the_same_in_a_change_as_in_an_offer)
{
    setup_database(0);
    run_sql(
        "CREATE TABLE a (id bigint PRIMARY KEY, m money, f float8, b bytea, z timestamptz, d date, "
        "i interval, j jsonb,"
        " list text[], range tstzrange, c char(3), yes boolean, \"we'ird \\\"\"$$\" text);"
        "INSERT INTO a VALUES (1, -1234.5, 0.30000000000000004, '\\x005c22', now(), '0044-03-15 "
        "BC', '-1 day 2 hours', 'null',"
        " '[0:1]={\"a,\\\"b\",NULL}', '[2027-01-01,infinity)', 'a', true, ''), (2, 0.05, 'NaN', "
        "'', 'infinity', NULL, NULL, '{\"a\": \"\\\\\"}',"
        " NULL, NULL, NULL, NULL, E'(\\n)'); CREATE TABLE was AS TABLE a");
    expect_changes_match_offer("a", "INSERT INTO a TABLE was");
    setup_database(1);
    run_sql(
        "CREATE TABLE a (id varbinary(9) PRIMARY KEY, f float, bits bit(9), ts timestamp(6) NULL, "
        "l varchar(9) CHARACTER SET latin1,"
        " j json, d decimal(30, 2), yes boolean, e enum('x'));"
        "INSERT INTO a VALUES (x'005c22ff', 16777216, 511, now(6), '\u00e9\\\"', '[1]', 1.10, "
        "true, 'x');"
        "INSERT INTO a (id) VALUES (''); CREATE TABLE was AS SELECT * FROM a");
    expect_changes_match_offer("a", "SET time_zone = '+05:45'; INSERT INTO a SELECT * FROM was");
    setup_database(2);
    run_sql(
        "CREATE TABLE a (k text NOT NULL, n integer NOT NULL, any, r real, t text, PRIMARY KEY (k, "
        "n));"
        "INSERT INTO a VALUES ('\"\\', 1, x'00ff', 0.1 + 0.2, 'a' || char(0)), ('', 2, 7, NULL, "
        "''); CREATE TABLE was AS SELECT * FROM a");
    expect_changes_match_offer("a", "INSERT INTO a SELECT * FROM was");
}

TEST(writers_need_no_privileges_and_can_still_prepare)
{
    setup_database(0);
    expect_ok(SYNC "src && qbridge queue purge q");
    run_sql("CREATE ROLE writer; GRANT ALL ON src TO writer; SET ROLE writer; SET search_path = '';"
            "BEGIN; INSERT INTO public.src VALUES (3); PREPARE TRANSACTION 'theirs'; INSERT INTO "
            "public.src VALUES (4)");
    expect_ok(SYNC "src");
    run_sql(
        "COMMIT PREPARED 'theirs'; SET ROLE writer; UPDATE src SET id = 5 WHERE id = 3; TRUNCATE "
        "src");
    expect_ok(SYNC "src");
    assert_string_equal(receive_all_changes("\"\\(.op)\\(.key.id)\""), "c4 c3 u5 tnull");

    setup_database(1);
    expect_ok(SYNC "src");
    run_sql("CREATE USER writer@'127.0.0.1'; GRANT INSERT ON src TO writer@'127.0.0.1'");
    expect_ok("mariadb --no-defaults -h 127.0.0.1 -P %d -u writer %s -e \"XA START 'x'; INSERT "
              "INTO src VALUES (3, '');"
              " XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'\"",
              get_server_port(), get_database_name());
    expect_output("moved 1 change", SYNC "src");
}

TEST(a_table_that_cannot_be_followed_is_refused_before_anything_is_created)
{
    setup_database(1);
    run_sql(
        "CREATE TABLE child (id integer PRIMARY KEY, parent integer REFERENCES src (id) ON DELETE "
        "CASCADE)");
    expect_error(1, "by a cascade", SYNC "src --table child");
    expect_error(1, "no primary key", SYNC "dst");
    expect_error(1, "does not exist", SYNC "nosuch");
    expect_error(1, "does not exist", "qbridge sync --db $DB --table src --to nosuch");
    assert_string_equal(count_sync_objects(1), "0");
    expect_error(0, "by a cascade", SYNC "child --allow-loss");
}

TEST(several_tables_share_one_queue_and_are_applied_by_name_in_order)
{
    static const char *const tables =
        "CREATE TABLE parent (id integer PRIMARY KEY, name varchar(9) UNIQUE);"
        "CREATE TABLE child (id integer PRIMARY KEY, parent integer, FOREIGN KEY (parent) "
        "REFERENCES parent (id) ON UPDATE CASCADE)";
    static const char *const rows =
        "$SQL <<<'SELECT * FROM parent ORDER BY 1; SELECT * FROM child ORDER BY 1'";
    for (size_t kind = 0; kind < 3; kind++) {
        setup_database(kind);
        run_sql("%s", tables);
        const char *replica_env = format_string("DB='%s' SQL='%s'", getenv("DB"), getenv("SQL"));
        setup_database(0);
        run_sql("%s; INSERT INTO parent VALUES (1, 'a'), (2, 'b'); INSERT INTO child VALUES (1, 1)",
                tables);
        expect_ok(SYNC "parent --table child");
        run_sql(
            "INSERT INTO parent VALUES (3, 'c'); INSERT INTO child VALUES (2, 3); UPDATE parent "
            "SET id = 9 WHERE id = 1;"
            "UPDATE parent SET name = 'x' WHERE id = 2; UPDATE parent SET name = 'b' WHERE id = 3;"
            "UPDATE parent SET name = 'c' WHERE id = 2; TRUNCATE child; INSERT INTO child VALUES "
            "(7, 9)");
        expect_ok(SYNC "parent");
        expect_error(1, "changes of both", "%s; " APPLY "--table parent", replica_env);
        expect_ok("%s; " APPLY, replica_env);
        expect_output(capture_output("%s", rows), "%s; %s", replica_env, rows);
        expect_ok(SYNC "child --remove");
        run_sql("DELETE FROM child; DELETE FROM parent WHERE id = 2");
        expect_output("moved 1 change", SYNC "parent");
    }
}

TEST(apply_stops_at_a_change_that_it_cannot_make)
{
    for (size_t kind = 0; kind < 3; kind++) {
        setup_database(kind);
        fill_source(50);
        run_sql("DROP TABLE copy; CREATE TABLE copy (id integer PRIMARY KEY, note varchar(40), "
                "CONSTRAINT picky CHECK (id <> 31))");
        expect_error(1, "picky", SYNC "src && " APPLY "--table copy --follow");
        expect_sql("30|30", "SELECT count(*), max(id) FROM copy");
        run_sql("DROP TABLE copy; CREATE TABLE copy (id integer PRIMARY KEY, note varchar(40))");
        expect_error(1, "not a change",
                     "qbridge send q {}; qbridge send q '{\"op\":\"t\"}'; " APPLY "--table copy");
        expect_sql("20|50", "SELECT count(*), max(id) FROM copy");
        assert_true(get_queue_depth("q") == 2 && get_queue_depth("dead-xact") == 0);
        expect_error(1, "which --apply needs", APPLY "--table dst");
    }
}

TEST(columns_are_added_dropped_and_retyped_under_a_following_sync)
{
    static const char *const retype[] = {"ALTER TABLE src ALTER n TYPE text",
                                         "ALTER TABLE src MODIFY n text"};
    for (size_t kind = 0; kind < 3; kind++) {
        setup_database(kind);
        expect_ok(SYNC "src");
        /* Alter the table while the sync is stopped, and then while the sync is running. */
        run_sql(
            "UPDATE src SET note = 'old' WHERE id = 1; ALTER TABLE src ADD n integer DEFAULT 7; "
            "INSERT INTO src VALUES (3, 'new', 8)");
        const pid_t job = start_shell("exec " SYNC "src --follow");
        wait_until("qbridge peek q | grep '\"op\":\"r\".*\"n\":8'");
        expect_error(1, "no column \"n\"", APPLY "--table copy");
        run_sql("ALTER TABLE copy ADD n varchar(9)");
        if (kind < QB_COUNT(retype)) { /* SQLite cannot retype, or drop a trigger's column. */
            run_sql(
                "%s; UPDATE src SET n = 'nine' WHERE id = 2; ALTER TABLE src DROP note; UPDATE src "
                "SET id = 4 WHERE id = 3",
                retype[kind]);
            wait_until("qbridge peek q | grep '\"op\":\"r\".*{\"id\":4,\"n\":\"8\"}'");
        }
        kill(job, SIGTERM);
        assert_int_equal(wait_for_exit(job), 0);
        expect_ok(SYNC "src && " APPLY "--table copy");
        expect_sql(run_sql("SELECT id, n FROM src ORDER BY id"),
                   "SELECT id, n FROM copy ORDER BY id");
    }
}

TEST(a_table_that_was_replaced_gets_a_new_snapshot)
{
    for (size_t kind = 0; kind < 3; kind++) {
        setup_database(kind);
        expect_ok(SYNC "src");
        run_sql("ALTER TABLE src RENAME TO gone; CREATE TABLE src (id integer PRIMARY KEY, note "
                "varchar(40)); INSERT INTO src VALUES (9, '')");
        expect_error(0, "may have been missed", SYNC "src");
        run_sql("DELETE FROM gone");
        expect_ok(SYNC "src --resnapshot");
        assert_string_equal(receive_all_changes("\"\\(.op)\\(.key.id)\""),
                            "r1 r2 tnull r9 tnull r9");
        run_sql("DROP TABLE src");
        expect_ok("id=$(qbridge node show --json | jq -r .id); qbridge node init --node other;" SYNC
                  "src --node other --remove --allow-loss --of-node $id");
        assert_string_equal(count_sync_objects(kind), "0");
    }
}

TEST(partitions_and_triggers_that_change_the_row_again_are_followed)
{
    setup_database(0);
    run_sql(
        "CREATE TABLE p (id integer PRIMARY KEY, note text) PARTITION BY RANGE (id); CREATE TABLE "
        "p1 PARTITION OF p FOR VALUES FROM (0) TO (10);"
        "CREATE TABLE p2 (note text, id integer NOT NULL); ALTER TABLE p ATTACH PARTITION p2 FOR "
        "VALUES FROM (10) TO (20); INSERT INTO p VALUES (1, 'a'), (11, 'b')");
    expect_ok(SYNC "p");
    run_sql("UPDATE p SET id = 12 WHERE id = 1; INSERT INTO p2 VALUES ('c', 13)");
    expect_ok(SYNC "p --remove && " APPLY "--table copy");
    expect_sql("11|b\n12|a\n13|c", "SELECT * FROM copy ORDER BY id");

    setup_database(2);
    expect_ok(SYNC "src");
    run_sql(
        "CREATE TRIGGER stamp AFTER INSERT ON src BEGIN UPDATE src SET note = 'stamped' WHERE id = "
        "NEW.id; END;"
        "INSERT OR REPLACE INTO src VALUES (2, 'plain')");
    expect_ok(SYNC "src && " APPLY "--table copy");
    expect_sql("1|item 1\n2|stamped", "SELECT * FROM copy ORDER BY id");
}

TEST(two_syncs_into_one_queue_are_serialized)
{
    setup_database(0);
    run_sql("INSERT INTO copy VALUES (5, '')");
    const pid_t first = start_shell("exec " SYNC "src --follow");
    wait_until("qbridge peek q | grep 'item 2'");
    expect_ok(SYNC "copy");
    assert_int_equal(get_queue_depth("q"), 3);
    const pid_t second = start_shell("exec " SYNC "copy --follow");
    kill(first, SIGKILL);
    wait_for_exit(first);
    run_sql("DELETE FROM src WHERE id = 1");
    wait_until("qbridge peek q | grep '\"op\":\"d\"'");
    kill(second, SIGTERM);
    assert_int_equal(wait_for_exit(second), 0);
    assert_int_equal(get_queue_depth("q"), 4);
}

TEST(a_sync_that_loses_the_race_to_create_the_registry_continues)
{
    setup_database(0);
    const pid_t other_session =
        start_shell("{ echo 'BEGIN;'; sed 's/{registry}/qbridge_capture/' "
                    "\"$SOURCE/schemas/postgresql/sync/registry.sql\"; echo '; SELECT "
                    "pg_sleep(1); COMMIT;'; } | $SQL");
    wait_until("$SQL <<<\"SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'\" | grep 1");
    expect_output("moved 2 changes", SYNC "src");
    assert_int_equal(wait_for_exit(other_session), 0);
}

TEST(writers_keep_their_lastval)
{
    setup_database(0);
    run_sql("CREATE TABLE o (id serial PRIMARY KEY, v integer); INSERT INTO o (v) VALUES (0), (0); "
            "CREATE ROLE clerk; GRANT ALL ON o, o_id_seq TO clerk");
    expect_ok(SYNC "o");
    expect_sql("3", "SET ROLE clerk; UPDATE o SET v = 1; INSERT INTO o (v) VALUES (2); UPDATE o "
                    "SET v = 3; SELECT lastval()");
    expect_sql("0", "SELECT last_value FROM %s",
               run_sql("SELECT relname FROM pg_class WHERE relname LIKE 'qbridge%%last'"));
    expect_output("moved 6 changes", SYNC "o");

    setup_database(0);
    run_sql(
        "CREATE ROLE keeper LOGIN; GRANT ALL ON SCHEMA public TO keeper; ALTER TABLE src OWNER TO "
        "keeper");
    expect_ok("DB=${DB/postgres@/keeper@}; " SYNC "src");
    expect_sql(
        "70",
        "CREATE SEQUENCE ids START 70; INSERT INTO src VALUES (nextval('ids')); SELECT lastval()");
}

TEST(what_postgres_changes_without_a_trigger_is_sent_again)
{
    setup_database(0);
    expect_ok(SYNC "src");
    run_sql(
        "ALTER TABLE src DISABLE TRIGGER ALL; DELETE FROM src WHERE id = 2; ALTER TABLE src ENABLE "
        "TRIGGER ALL");
    expect_ok(SYNC "src");
    run_sql("ALTER TABLE src ALTER id TYPE bigint");
    expect_ok(SYNC "src");
    run_sql("ALTER TABLE src ALTER id TYPE bigint USING id * 100");
    expect_ok(SYNC "src && " APPLY "--table copy");
    expect_sql("100|item 1", "SELECT * FROM copy");
}

TEST(keys_that_differ_in_case_and_cascades_lose_no_row)
{
    setup_database(2);
    run_sql("CREATE TABLE par (k text COLLATE NOCASE PRIMARY KEY, v integer); CREATE TABLE twin (k "
            "text COLLATE NOCASE PRIMARY KEY, v integer)");
    const char *sync = format_string("qbridge sync --db '%s' --to q --table par", getenv("DB"));
    const char *source = format_string("%s", getenv("SQL"));
    expect_ok("%s", sync);
    run_sql(
        "INSERT INTO par VALUES ('z', 1); UPDATE par SET k = 'Z'; REPLACE INTO par VALUES ('z', "
        "2); DELETE FROM par");
    expect_ok("%s && " APPLY "--table twin", sync);
    expect_sql("0", "SELECT count(*) FROM twin");
    run_sql("INSERT INTO par VALUES ('a', 1); REPLACE INTO par VALUES ('A', 2); DELETE FROM par; "
            "INSERT INTO par VALUES ('b', 1); REPLACE INTO par VALUES ('B', 2)");
    expect_ok("%s && " APPLY "--table twin", sync);
    expect_sql("B|2", "SELECT * FROM twin");

    run_sql(
        "CREATE TABLE ch (k text REFERENCES twin ON DELETE CASCADE ON UPDATE CASCADE); INSERT INTO "
        "ch VALUES ('B'); UPDATE par SET k = 'b'");
    expect_ok("%s && " APPLY "--table twin --fire-triggers", sync);
    expect_sql("b|2|1", "SELECT *, (SELECT count(*) FROM ch) FROM twin");
    expect_error(1, "would also delete rows in \"ch\"",
                 "%s --resnapshot && " APPLY "--table twin --fire-triggers", sync);
    expect_sql("1", "SELECT count(*) FROM ch");

    setup_database(1);
    run_sql("CREATE TABLE par (k varchar(9) PRIMARY KEY, v integer)");
    expect_ok("%s <<<\"INSERT INTO par VALUES ('c', 3)\" && %s", source, sync);
    expect_error(1, "compares loosely", APPLY);
    run_sql("ALTER TABLE par MODIFY k varchar(9) COLLATE utf8mb4_nopad_bin");
    expect_output("moved 1 change", APPLY);
}

static void expect_copy_of(const char *table)
{
    expect_ok(SYNC "%s && " APPLY "--table copy", table);
    expect_sql(run_sql("SELECT id, note FROM %s ORDER BY id", table),
               "SELECT id, note FROM copy ORDER BY id");
}

TEST(a_replica_whose_key_could_merge_rows_is_refused)
{
    static const struct {
        size_t kind;
        const char *exact, *loose;
    } keys[] = {{0, "text PRIMARY KEY", "citext PRIMARY KEY"},
                {0, "text PRIMARY KEY", "text COLLATE folded PRIMARY KEY"},
                {0, "text PRIMARY KEY", "char(2) PRIMARY KEY"},
                {1, "varchar(2) COLLATE utf8mb4_nopad_bin PRIMARY KEY", "varchar(2) PRIMARY KEY"},
                {1, "varbinary(2) PRIMARY KEY", "varbinary(2), PRIMARY KEY (k(1))"},
                {2, "text PRIMARY KEY", "text COLLATE NOCASE PRIMARY KEY"}};
    for (size_t i = 0; i < QB_COUNT(keys); i++) {
        if (i == 0 || keys[i].kind != keys[i - 1].kind)
            setup_database(keys[i].kind);
        if (i == 0)
            run_sql("CREATE EXTENSION citext; CREATE COLLATION folded (provider = icu, locale = "
                    "'und-u-ks-level2', deterministic = false)");
        run_sql(
            "CREATE TABLE a%zu (k %s); CREATE TABLE b%zu (k %s); INSERT INTO a%zu VALUES ('a'), "
            "('A'), ('a ')",
            i, keys[i].exact, i, keys[i].loose, i);
        expect_error(1, "could be merged", SYNC "a%zu && " APPLY "--table b%zu", i, i);
        expect_ok("$UNSANITIZED queue purge q");
    }
    run_sql("CREATE TABLE pair (id integer, note text, PRIMARY KEY (id, note)); INSERT INTO pair "
            "VALUES (1, 'a'), (1, 'b')");
    expect_error(1, "lacks column \"note\"", SYNC "pair && " APPLY "--table copy");
}

TEST(a_mariadb_replica_may_have_its_sources_key)
{
    setup_database(1);
    run_sql(
        "CREATE TABLE a (k varchar(9), f float, PRIMARY KEY (k, f)); CREATE TABLE b LIKE a; INSERT "
        "INTO a VALUES ('x', 1.1), ('x', 2.2)");
    expect_ok(SYNC "a && " APPLY "--table b");
    run_sql("DELETE FROM a WHERE f < 2");
    expect_ok(SYNC "a && " APPLY "--table b");
    expect_sql("x|2.2", "SELECT * FROM b");
}

TEST(what_mariadb_changes_without_a_trigger_is_sent_again)
{
    setup_database(1);
    expect_copy_of("src");
    run_sql("ALTER TABLE src DROP note; ALTER TABLE src ADD note varchar(40)");
    expect_copy_of("src");
    const pid_t job = start_shell("exec " SYNC "src --follow");
    run_sql("INSERT INTO src VALUES (3, 'seen')");
    wait_until("qbridge peek q | grep seen");
    run_sql("TRUNCATE src; INSERT INTO src VALUES (7, 'new')");
    wait_until("qbridge peek q | grep '\"op\":\"t\"'");
    kill(job, SIGTERM);
    assert_int_equal(wait_for_exit(job), 0);
    expect_copy_of("src");

    run_sql("CREATE USER blind@'127.0.0.1'; GRANT ALL ON %s.* TO blind@'127.0.0.1'",
            get_database_name());
    expect_error(1, "PROCESS", "DB=${DB/root/blind}; " SYNC "src");
    expect_ok("DB=${DB/root/blind}; " SYNC "src --allow-loss");
    run_sql("ALTER TABLE src ADD FOREIGN KEY (id) REFERENCES copy (id) ON DELETE CASCADE");
    expect_error(1, "by a cascade", SYNC "src");
}

TEST(a_snapshot_waits_for_a_bulk_writer_of_mariadb)
{
    setup_database(1);
    expect_ok(SYNC "copy");
    /* An INSERT ... SELECT holds the log's AUTO_INCREMENT lock until the statement ends. */
    const pid_t writer = start_shell(
        "$SQL <<<\"INSERT INTO $($SQL <<<'SELECT min(log) FROM qbridge_capture') (capture, op) "
        "SELECT 1, 't' FROM seq_1_to_2 WHERE seq = 1 OR SLEEP(2)\"");
    wait_until("$SQL <<<'SHOW PROCESSLIST' | grep 'User sleep'");
    expect_output("moved 3 changes", SYNC "src");
    assert_int_equal(wait_for_exit(writer), 0);
}

TEST(attached_and_detached_partitions_are_followed)
{
    setup_database(0);
    run_sql(
        "CREATE TABLE p (LIKE src INCLUDING ALL) PARTITION BY LIST (id); CREATE TABLE p1 PARTITION "
        "OF p FOR VALUES IN (1, 2);"
        "CREATE TABLE p2 (LIKE p); INSERT INTO p TABLE src; INSERT INTO p2 VALUES (3, 'c'), (4, "
        "'d')");
    expect_copy_of("p");
    run_sql("ALTER TABLE p ATTACH PARTITION p2 DEFAULT");
    expect_output("moved 4 changes", SYNC "p"); /* With no truncation. */
    run_sql("TRUNCATE p1");
    expect_copy_of("p");
    run_sql("ALTER TABLE p2 DISABLE TRIGGER ALL; DELETE FROM p WHERE id = 3; ALTER TABLE p2 ENABLE "
            "TRIGGER ALL");
    expect_copy_of("p");
    run_sql("ALTER TABLE p DETACH PARTITION p2");
    expect_copy_of("p");

    setup_database(1);
    run_sql("CREATE TABLE \"p-q\" (id integer PRIMARY KEY, note text) PARTITION BY LIST (id) "
            "(PARTITION a VALUES IN (1), PARTITION b VALUES IN (2));"
            "INSERT INTO \"p-q\" SELECT * FROM src");
    expect_copy_of("\"p-q\"");
    run_sql("ALTER TABLE \"p-q\" TRUNCATE PARTITION a");
    expect_copy_of("\"p-q\"");
}

TEST(rows_that_sqlite_replaces_or_reinserts_are_followed)
{
    setup_database(2);
    expect_ok(SYNC "src");
    run_sql(
        "CREATE UNIQUE INDEX notes ON src (note COLLATE NOCASE); REPLACE INTO src VALUES (3, 'item "
        "1')");
    expect_copy_of("src");
    run_sql(
        "INSERT OR IGNORE INTO src VALUES (9, 'item 1'); REPLACE INTO src VALUES (4, 'ITEM 2');"
        "UPDATE OR REPLACE src SET note = 'item 1' WHERE id = 4; INSERT OR IGNORE INTO src VALUES "
        "(9, 'item 1');"
        "UPDATE src SET id = 5; PRAGMA recursive_triggers = ON; REPLACE INTO src VALUES (6, 'item "
        "1')");
    expect_ok(SYNC "src");
    expect_output("d2 c4 d3 u4 u5 d5 c6",
                  "qbridge peek q | jq -r '\"\\(.op)\\(.key.id)\"' | paste -sd ' '");
    run_sql(
        "CREATE TRIGGER back AFTER DELETE ON src BEGIN INSERT INTO src VALUES (OLD.id, 'back'); "
        "END; DELETE FROM src");
    expect_copy_of("src");
    run_sql(
        "CREATE TRIGGER stay AFTER UPDATE ON src BEGIN INSERT INTO src VALUES (OLD.id, 'stays'); "
        "END; UPDATE src SET id = 7");
    expect_copy_of("src");
    run_sql("CREATE UNIQUE INDEX folded ON src (lower(note))");
    expect_error(1, "index folded", SYNC "src");
    expect_ok(SYNC "src --remove --allow-loss && qbridge queue purge q");
    assert_string_equal(count_sync_objects(2), "0");

    run_sql(
        "CREATE TABLE a (k text COLLATE NOCASE PRIMARY KEY); CREATE TABLE b (k text PRIMARY KEY); "
        "INSERT INTO a VALUES ('x')");
    expect_ok(SYNC "a && $SQL <<<\"REPLACE INTO a VALUES ('X')\" && " SYNC "a && " APPLY
                   "--table b");
    expect_sql("X", "SELECT * FROM b");
}

TEST(a_deferrable_key_is_refused)
{
    setup_database(0);
    run_sql("CREATE TABLE a (id integer NOT NULL UNIQUE DEFERRABLE)");
    expect_error(1, "deferrable", SYNC "a");
}

TEST(a_newer_capture_is_refused)
{
    setup_database(2);
    expect_ok(SYNC "src");
    run_sql(
        "UPDATE qbridge_capture SET definition = '(\"3\"' || substr(definition, 5); DELETE FROM "
        "src");
    expect_error(1, "needs a newer qbridge", SYNC "src");
    assert_int_equal(get_queue_depth("q"), 2);
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(changes_have_an_envelope_and_remove_drops_every_sync_object),
        CASE(a_row_is_the_same_in_a_change_as_in_an_offer),
        CASE(writers_need_no_privileges_and_can_still_prepare),
        CASE(a_table_that_cannot_be_followed_is_refused_before_anything_is_created),
        CASE(several_tables_share_one_queue_and_are_applied_by_name_in_order),
        CASE(apply_stops_at_a_change_that_it_cannot_make),
        CASE(columns_are_added_dropped_and_retyped_under_a_following_sync),
        CASE(a_table_that_was_replaced_gets_a_new_snapshot),
        CASE(partitions_and_triggers_that_change_the_row_again_are_followed),
        CASE(two_syncs_into_one_queue_are_serialized),
        CASE(a_sync_that_loses_the_race_to_create_the_registry_continues),
        CASE(writers_keep_their_lastval),
        CASE(what_postgres_changes_without_a_trigger_is_sent_again),
        CASE(keys_that_differ_in_case_and_cascades_lose_no_row),
        CASE(a_replica_whose_key_could_merge_rows_is_refused),
        CASE(a_mariadb_replica_may_have_its_sources_key),
        CASE(what_mariadb_changes_without_a_trigger_is_sent_again),
        CASE(a_snapshot_waits_for_a_bulk_writer_of_mariadb),
        CASE(attached_and_detached_partitions_are_followed),
        CASE(rows_that_sqlite_replaces_or_reinserts_are_followed),
        CASE(a_deferrable_key_is_refused),
        CASE(a_newer_capture_is_refused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

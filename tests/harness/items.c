#include "harness/items.h"

void create_tables(void)
{
    run_sql("CREATE TABLE src (id integer PRIMARY KEY, note varchar(40));"
            "CREATE TABLE dst (id integer, note varchar(40))");
}

void fill_source(int count)
{
    qb_buffer rows = {0};
    for (int id = 1; id <= count; id++)
        qb_buffer_printf(&rows, "%s(%d, 'item %d')",
                         id % 500 == 1 ? ";\nINSERT INTO src VALUES " : ",", id, id);
    const char *inserts = format_string("%s", qb_buffer_get_text(&rows));
    qb_buffer_free(&rows);
    run_sql("DELETE FROM src; DELETE FROM dst%s", inserts);
}

/* Increments @p id_counts for the id that follows @p prefix on each line. Returns the number of
 * lines. */
static long count_ids(const char *lines, const char *prefix, unsigned char *id_counts, int count,
                      bool ordered)
{
    long previous = 0;
    long line_count = 0;
    for (qb_span rest = qb_span_from_text(lines); rest.size > 0; line_count++) {
        const qb_span line = qb_span_split(&rest, '\n');
        assert_true(qb_span_starts_with(line, prefix));
        const long id = strtol(line.data + strlen(prefix), nullptr, 10);
        assert_in_range(id, ordered ? previous + 1 : 1, count);
        id_counts[id]++;
        previous = id;
    }
    return line_count;
}

void expect_each_once(int count, bool any_order)
{
    unsigned char *id_counts = calloc((size_t)count + 1, 1);
    int mismatch_count = 0;
    assert_non_null(id_counts);
    const long queued_count =
        count_ids(capture_output("$UNSANITIZED peek q"), "{\"id\":", id_counts, count, !any_order);
    count_ids(capture_output("$UNSANITIZED peek dead-xact"), "{\"id\":", id_counts, count, false);
    count_ids(run_sql("SELECT id FROM src UNION ALL SELECT id FROM dst"), "", id_counts, count,
              false);
    for (int id = 1; id <= count; id++)
        if (id_counts[id] != 1 && mismatch_count++ < 10)
            print_error("item %d is in %d places\n", id, id_counts[id]);
    free(id_counts);
    assert_int_equal(mismatch_count, 0);
    assert_int_equal(get_queue_depth("q"), queued_count);
}

/* take --map, --ignore-unknown-fields and --epoch, and paths in --match. */
#include "harness/database.h"

#define TAKE "qbridge take --db \"$DB\" --from q --table t "

static void send_body(const char *body)
{
    expect_ok("qbridge send q <<'BODY'\n%s\nBODY", body);
}

TEST(paths_and_properties_fill_columns)
{
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE t (id integer, name text DEFAULT 'none', sku text, price numeric, "
            "dotted text, own_id text, priority integer)");
    send_body("{\"No\":1,\"customer\":{\"Name\":\"\\u00e9\"},\"lines\":[{\"sku\":\"a\"}],"
              "\"price\":2.5,\"a.b\":{\"c\":\"d\"},\"@id\":\"x\"}");
    send_body("{\"no\":2,\"customer\":null,\"lines\":[]}");
    send_body("<Order no=\"3\"><Lines><Line sku=\"b\"/></Lines></Order>");
    expect_ok(TAKE "--map no=id --map customer.name=name --map 'lines[0].sku=sku' "
                   "--map a.b.c=dotted --map .@id=own_id --map @priority=priority");
    expect_sql("1|\u00e9|a|2.5|d|x|3\n2||||||3\n3|none|b||||3", "SELECT * FROM t ORDER BY id");
}

TEST(a_field_without_a_column_is_never_discarded_by_default)
{
    static const char *const cases[][2] = {
        {"{\"c\":{\"name\":\"a\",\"city\":\"b\"}}", "no column receives field \"c.city\""},
        {"{\"c\":[1]}", "no column receives field \"c[0]\""},
        {"{\"c\":7}", "leads into the scalar 7"},
        {"{\"c\":{\"name\":\"a\",\"name\":\"b\"}}", "\"c.name\" is ambiguous"},
        {"{\"c\":{\"name\":\"a\"},\"name\":\"b\"}", "two values for column \"name\""}};
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE t (id integer, name text)");
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        send_body("{\"id\":1}");
        send_body(cases[i][0]);
        expect_error(5, cases[i][1], TAKE "--map c.name=name");
    }
    run_sql("DELETE FROM t");
    send_body("{\"id\":2,\"c\":{\"name\":\"a\",\"city\":\"b\"},\"other\":1}");
    send_body("{\"other\":1}");
    expect_error(5, "no column receives any field",
                 TAKE "--map c.name=name --ignore-unknown-fields");
    expect_sql("2|a", "SELECT * FROM t");
}

TEST(wrong_maps_are_refused_before_anything_moves)
{
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE t (id integer, name text)");
    send_body("{\"a\":1}");
    expect_error(1, "names column \"nothing\"", TAKE "--map a=nothing");
    expect_error(2, "is mapped twice", TAKE "--map a=id --map b=id");
    expect_error(2, "has no property \"@size\"", TAKE "--map @size=id");
    expect_error(1, "cannot hold the property", TAKE "--map @id=id");
    expect_error(2, "FIELD=COLUMN", TAKE "--map a");
    expect_error(2, "needs the unit", TAKE "--epoch days");
    expect_error(1, "not a date or a timestamp", TAKE "--epoch id=s");
    expect_error(1, "no column receives any field", TAKE "--map b=id --ignore-unknown-fields");
    assert_int_equal(get_queue_depth("q"), 1);
}

TEST(match_follows_a_path)
{
    send_body("{\"c\":{\"country\":\"JP\"},\"l\":[{\"n\":1},{\"n\":2}]}");
    send_body("<o><c><country>JP</country></c></o>");
    send_body("{\"c.country\":\"JP\"}");
    send_body("{\"c\":{\"country\":\"UK\"}}");
    expect_output("3", "qbridge peek q --match c.country=JP --json | wc -l");
    expect_output("1", "qbridge peek q --match 'l[1].n=2' --json | wc -l");
}

TEST(an_epoch_needs_its_unit)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql("CREATE TABLE t (id int, a timestamptz, b timestamp(0), d date)");
    send_body("{\"id\":1,\"a\":1767225600123,\"b\":\"-1\",\"d\":\"2026-01-01\"}");
    send_body("{\"id\":2,\"a\":-1,\"d\":86400000}");
    send_body("{\"id\":3,\"d\":1}");
    send_body("{\"id\":4,\"a\":9223372036854775807}");
    send_body("{\"id\":5,\"a\":\"20260101\"}");
    expect_exit(5, TAKE "--dry-run");
    expect_exit(5, TAKE "--epoch ms --epoch b=s");
    expect_sql("1|2026-01-01 00:00:00.123|1969-12-31 23:59:59|2026-01-01\n"
               "2|1969-12-31 23:59:59.999||1970-01-02",
               "SELECT id, to_char(a AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.MS'), "
               "to_char(b, 'YYYY-MM-DD HH24:MI:SS'), to_char(d, 'YYYY-MM-DD') FROM t ORDER BY id");
}

TEST(dotnet_bodies_become_rows)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql(
        "CREATE TABLE t (id int, due date, tags text[], lines jsonb, city text, amount numeric, "
        "currency text)");
    expect_ok("printf %%s '<?xml version=\"1.0\" encoding=\"utf-16\"?><Order><Id>1</Id>"
              "<Due>2026-03-01T00:00:00+09:00</Due><Tags><string>a,\"b</string></Tags>"
              "<Lines><OrderLine><Sku>x</Sku></OrderLine></Lines><Address><City>K\u014dbe</City>"
              "</Address><Price currency=\"JPY\">12</Price></Order>' >order.xml;"
              "qbridge send q <order.xml; iconv -f UTF-8 -t UTF-16 order.xml | qbridge send q");
    send_body("<?xml version=\"1.0\"?><string>&lt;Order&gt;&lt;Id&gt;2&lt;/Id&gt;&lt;Tags/&gt;"
              "&lt;/Order&gt;</string>");
    send_body("<string>{\"id\":3}</string>");
    send_body("<int>4</int>");
    expect_ok(TAKE "--map Address.City=city --map 'Price.#text=amount' "
                   "--map Price.currency=currency --map int=id");
    expect_sql("2|1|20260301|a,\"b|[{\"Sku\": \"x\"}]|K\u014dbe|12|JPY",
               "SELECT count(*), id, to_char(due, 'YYYYMMDD'), tags[1], lines, city, amount, "
               "currency FROM t WHERE id = 1 GROUP BY 2, 3, 4, 5, 6, 7, 8");
    expect_sql("2|{}\n3|\n4|", "SELECT id, tags FROM t WHERE id > 1 ORDER BY id");
}

TEST(an_unreachable_value_does_not_become_a_default)
{
    static const char *const cases[][2] = {
        {"{\"a\":{\"n\":6,}}", "JSON"},
        {"{\"a\":\"{\\\"n\\\":6}\"}", "leads into the scalar"},
        {"<r><a>{\"n\":6}</a></r>", "leads into the scalar"},
        {"<r><a><N>1</N><N>2</N></a></r>", "the name \"N\" repeats"}};
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE t (body text, n integer DEFAULT 0)");
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        send_body("{\"a\":{\"n\":5}}");
        send_body(cases[i][0]);
        expect_error(5, cases[i][1], TAKE "--body body --map a.n=n");
    }
    expect_sql("5", "SELECT DISTINCT n FROM t");
}

TEST(xml_keeps_optional_attributes_names_and_subclasses)
{
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE t (price integer, currency text, j json, sent date)");
    send_body("<r><price currency=\"JPY\">5</price><j><Limits><CreditLimit>1</CreditLimit>"
              "</Limits></j></r>");
    send_body("<r xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\"><price>6</price>"
              "<j xsi:type=\"Bill\"><Entry xsi:type=\"Refund\"/></j></r>");
    expect_ok(TAKE "--map 'price.#text=price' --map price.currency=currency --map @sent_at=sent");
    expect_sql("5|JPY|{\"Limits\":{\"CreditLimit\":\"1\"}}|10\n"
               "6||{\"xsi:type\":\"Bill\",\"Entry\":{\"xsi:type\":\"Refund\"}}|10",
               "SELECT price, currency, j, length(sent) FROM t ORDER BY price");
}

TEST(a_misspelled_source_is_not_ignored)
{
    static const char *const maps[] = {"--map nmae=text", "--map c.nmae=text --map name=other",
                                       "--map d.name=text --map c.id=other"};
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE t (id integer, text text DEFAULT 'none', other text)");
    send_body("{\"id\":1,\"name\":\"a\",\"c\":{\"id\":2,\"name\":\"b\"}}");
    for (size_t i = 0; i < QB_COUNT(maps); i++)
        expect_error(1, "which the message lacks", TAKE "--ignore-unknown-fields %s", maps[i]);
    expect_ok(TAKE "--ignore-unknown-fields --map '?note=text'");
    send_body("{\"id\":2}");
    expect_ok(TAKE "--ignore-unknown-fields --map note=text");
    expect_sql("1|none\n2|none", "SELECT id, text FROM t ORDER BY id");
    send_body("{\"name\":\"a\",\"c\":{\"name\":\"b\"}}");
    expect_error(1, "no column receives field", TAKE "--body other --map nmae=text");
    expect_error(1, "which the message lacks", TAKE "--body other --map c.nmae=text");
    expect_ok(TAKE "--body other --map '?nmae=id' --map c.name=text");
    expect_sql("b", "SELECT text FROM t WHERE id IS NULL");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(paths_and_properties_fill_columns),
        CASE(a_field_without_a_column_is_never_discarded_by_default),
        CASE(wrong_maps_are_refused_before_anything_moves),
        CASE(match_follows_a_path),
        CASE(an_epoch_needs_its_unit),
        CASE(dotnet_bodies_become_rows),
        CASE(an_unreachable_value_does_not_become_a_default),
        CASE(xml_keeps_optional_attributes_names_and_subclasses),
        CASE(a_misspelled_source_is_not_ignored),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

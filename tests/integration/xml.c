/* The structure of XML messages. The connector suite checks that values round-trip. */
#include "harness/database.h"

#define TAKE_ALL "qbridge take --db $DB --from q --table toy"
#define NAMESPACES                                                                                 \
    " xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\" "                                    \
    "xmlns:xsd=\"http://www.w3.org/2001/XMLSchema\""

static int set_up(void **state)
{
    setup_sqlite(state);
    run_sql("CREATE TABLE toy (id integer, \"the name\" text, wanted boolean DEFAULT true, j json, "
            "any)");
    return 0;
}

TEST(a_row_is_written_as_dotnet_would_write_it)
{
    run_sql("ALTER TABLE toy ADD \"1_x0041_\u00e9\U0001F600\" real;"
            "INSERT INTO toy VALUES (1, ' a<&]]>' || char(13, 10), false, 'null', 7, -9e999), (2, "
            "char(1), 1, NULL, '7', NULL),"
            " (3, '', NULL, NULL, '7', NULL); CREATE TABLE was AS SELECT * FROM toy");
    expect_error(5, "XML does not allow",
                 "qbridge offer --db $DB --table toy --all --to q --format xml --xml-root Toy");
    expect_output(
        "application/xml <?xml version=\"1.0\"?><Toy" NAMESPACES "><id>1</id>"
        "<the_x0020_name> "
        "a&lt;&amp;]]&gt;&#xD;&#xA;</the_x0020_name><wanted>false</wanted><j>null</j>"
        "<any xsi:type=\"xsd:long\">7</any><_x0031__x005F_x0041_\u00e9_x0001F600_>-INF"
        "</_x0031__x005F_x0041_\u00e9_x0001F600_></Toy>",
        "qbridge peek q --json --match wanted=false | jq -r '.content_type + \" \" + .body'");
    expect_ok(TAKE_ALL);
    expect_sql("3", "SELECT count(*) FROM (SELECT * FROM toy INTERSECT SELECT * FROM was)");
}

TEST(xml_may_have_a_bom_crlf_comments_and_utf16)
{
    expect_ok("printf '<?xml version=\"1.0\"?>\\r\\n<!-- x -->\\r\\n<Toy xmlns=\"urn:toys\" "
              "Id=\"1\">\\r\\n"
              "  <The_x0020_Name><![CDATA[<\u00e9>]]></The_x0020_Name>\\r\\n  <Wanted> 0 "
              "</Wanted>\\r\\n</Toy>\\r\\n' >toy.xml;"
              "qbridge send q <toy.xml; (printf '\\357\\273\\277'; cat toy.xml) | qbridge send q;"
              "iconv -t UTF-16 toy.xml | qbridge send q --content-type 'Text/XML; charset=utf-16';"
              "qbridge send q '{\"id\":1,\"the name\":\"<\u00e9>\",\"wanted\":false}'; " TAKE_ALL);
    expect_sql("4|1|<\u00e9>|0",
               "SELECT count(*), id, \"the name\", wanted FROM toy GROUP BY 2, 3, 4");
}

TEST(xml_that_would_lose_something_is_dead_lettered)
{
    static const char *const cases[][2] = {
        {"<!DOCTYPE a [<!ENTITY b \"1\">]><a><id>&b;</id></a>", "the document has a DTD"},
        {"<a><id>1</a>", "not XML: mismatched tag"},
        {"<a><any><b>1</b></any></a>", "has elements or attributes"},
        {"<a><id unit=\"kg\">1</id></a>", "has elements or attributes"},
        {"<a>hello<id>1</id></a>", "root element has text content"},
        {"<a><id>1</id><id>2</id></a>", "two values"},
        {"<a><j>{</j></a>", "is not JSON"},
        {"<a><id/></a>", "is not a number"},
        {"'$(printf \"<a>%.0s\" {1..5000})'", "nesting depth exceeds 4096"}};
    for (size_t i = 0; i < QB_COUNT(cases); i++)
        expect_error(5, cases[i][1], "qbridge send q '<a/>'; qbridge send q '%s'; " TAKE_ALL,
                     cases[i][0]);
    assert_int_equal(get_queue_depth("dead-xact"), QB_COUNT(cases));
}

#define CASE(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_row_is_written_as_dotnet_would_write_it),
        CASE(xml_may_have_a_bom_crlf_comments_and_utf16),
        CASE(xml_that_would_lose_something_is_dead_lettered),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

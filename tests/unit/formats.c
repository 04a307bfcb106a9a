/* JSON, base64, times and packs, by example and against seeded random input. */
#include <stdio.h>
#include <time.h>

#include "base/json_writer.h"
#include "format/binary.h"
#include "format/datetime.h"
#include "format/json.h"
#include "format/percent.h"
#include "harness/harness.h"
#include "message/pack.h"

static qb_buffer out;
static qb_field_vector fields;
static qb_arena arena;
static qbr_error error;

static qbr_status read_json(qb_span json)
{
    return qb_json_read(json, QB_JSON_OBJECT, &fields, &arena, &error);
}

static const qb_field *get_field(size_t index)
{
    assert_true(index < fields.count);
    return &fields.items[index];
}

TEST(json_members_keep_their_text)
{
    assert_int_equal(
        read_json(qb_span_from_text("\xef\xbb\xbf { \"a\" : 1.10e+3 , \"\\u00e9\":\"x\\ny\","
                                    "\"c\": { \"d\" : [1, {}] },\"e\":null}\r\n")),
        QBR_OK);
    assert_true(get_field(0)->type == QB_FIELD_NUMBER &&
                qb_span_equal_text(get_field(0)->text, "1.10e+3"));
    assert_true(qb_span_equal_text(get_field(1)->name, "\u00e9") &&
                qb_span_equal_text(get_field(1)->text, "x\ny"));
    assert_true(qb_span_equal_text(get_field(1)->json, "\"x\\ny\""));
    assert_true(qb_span_equal_text(get_field(2)->json, "{ \"d\" : [1, {}] }"));
    assert_int_equal(get_field(3)->type, QB_FIELD_NULL);
}

TEST(bad_json_is_an_item_error)
{
    static const char *const cases[] = {"",
                                        "1",
                                        "\"a\"",
                                        "[]",
                                        "{",
                                        "{\"a\":1}x",
                                        "{\"a\":1}{}",
                                        "{\"a\":01}",
                                        "{'a':1}",
                                        "{\"a\":\"\xc0\xaf\"}",
                                        "{\"a\":\"\\ud800\"}",
                                        "{\"a\":\"\\udc00\\ud800\"}",
                                        "{\"a\":\"\\ud800\\u0041\"}",
                                        "{\"a\":\"\n\"}"};
    for (size_t i = 0; i < QB_COUNT(cases); i++)
        assert_int_equal(read_json(qb_span_from_text(cases[i])), QBR_ITEM);
    assert_int_equal(read_json(qb_span_from_text("{\"a\":\"\\\\ud800\\ud83d\\uDE00\"}")), QBR_OK);
    assert_true(qb_span_equal_text(get_field(0)->text, "\\ud800\U0001F600"));

    out.size = 0;
    qb_buffer_add_text(&out, "{\"a\":");
    for (int i = 0; i < QB_MAX_NESTING; i++)
        qb_buffer_add_char(&out, '[');
    assert_int_equal(read_json(qb_buffer_get_span(&out)), QBR_ITEM);
    assert_contains(error.message, "nesting depth exceeds");
}

TEST(any_text_survives_json)
{
    static const char *const fragments[] = {"a",          "plain text", "\"",   "\\",     "\n",
                                            "\x01",       "\x1f",       "\x7f", "\u00e9", "\u20ac",
                                            "\U0001F600", "\\u",        "/",    " "};
    uint64_t seed = 1;
    qb_buffer original = {0};
    for (int round = 0; round < 5000; round++) {
        original.size = out.size = 0;
        for (uint32_t n = random_below(&seed, 20); n > 0; n--)
            qb_buffer_add_text(&original, fragments[random_below(&seed, QB_COUNT(fragments))]);
        qb_buffer_add(&original, "", random_below(&seed, 2));
        qb_buffer_add_text(&out, "{\"a\":");
        assert_true(qb_json_add_string(&out, qb_buffer_get_span(&original)));
        qb_buffer_add_char(&out, '}');
        assert_int_equal(read_json(qb_buffer_get_span(&out)), QBR_OK);
        assert_true(qb_span_equal(get_field(0)->text, qb_buffer_get_span(&original)));
    }
    assert_false(
        qb_json_add_string(&out, qb_span_from_text("long enough for a word \xed\xa0\x80")));
    qb_buffer_free(&original);
}

TEST(the_json_writer_separates_members_and_elements)
{
    qb_buffer json = {0};
    json_begin_object(&json, nullptr);
    json_begin_array(&json, "list");
    json_write_text(&json, nullptr, "[");
    json_write_text(&json, nullptr, nullptr);
    json_begin_object(&json, nullptr);
    json_end_object(&json);
    json_write_timestamp(&json, nullptr, 5);
    json_write_timestamp(&json, nullptr, 253402300800000);
    json_end_array(&json);
    json_write_name(&json, qb_span_from_text("\"a:"));
    json_write_int(&json, nullptr, -1);
    json_write_bool(&json, "flag", true);
    json_end_object(&json);
    assert_string_equal(qb_buffer_get_text(&json),
                        "{\"list\":[\"[\",null,{},\"1970-01-01T00:00:00.005Z\","
                        "\"+10000-01-01T00:00:00.000Z\"],\"\\\"a:\":-1,\"flag\":true}");
    qb_buffer_free(&json);
}

TEST(percent_coding_round_trips_and_rejects_malformed_escapes)
{
    static const char *const invalid_inputs[] = {"%", "a%4", "%4g", "%00"};
    qb_buffer coded = {0};
    qb_percent_encode(&coded, "aZ~,/\u00e9", ",", QB_PERCENT_MIXED_CASE);
    qb_percent_encode(&coded, "aZ~,/", "/", QB_PERCENT_LOWERCASE);
    assert_string_equal(qb_buffer_get_text(&coded), "aZ~,%2F%C3%A9a%5a~%2c/");
    qb_buffer_clear(&coded);
    assert_true(qb_percent_decode(&coded, qb_span_from_text("a+%5a%C3%A9")));
    assert_string_equal(qb_buffer_get_text(&coded), "a+Z\u00e9");
    for (size_t i = 0; i < QB_COUNT(invalid_inputs); i++)
        assert_false(qb_percent_decode(&coded, qb_span_from_text(invalid_inputs[i])));
    qb_buffer_free(&coded);
}

TEST(base64_round_trips_and_rejects_other_text)
{
    static const char *const invalid_inputs[] = {
        "A", "AA", "AAA", "A===", "AA=A", "AA-_", "hello world!"};
    uint64_t seed = 2;
    char bytes[40];
    qb_buffer decoded = {0};
    out.size = 0;
    qb_base64_encode(&out, qb_span_from_text("fooba"));
    assert_string_equal(qb_buffer_get_text(&out), "Zm9vYmE=");
    for (size_t size = 0; size < sizeof bytes; size++) {
        bytes[size] = (char)random_below(&seed, 256);
        out.size = decoded.size = 0;
        qb_base64_encode(&out, (qb_span){bytes, size});
        assert_true(qb_base64_decode(&decoded, qb_buffer_get_span(&out)));
        assert_true(qb_span_equal(qb_buffer_get_span(&decoded), (qb_span){bytes, size}));
    }
    for (size_t i = 0; i < QB_COUNT(invalid_inputs); i++)
        assert_false(qb_base64_decode(&decoded, qb_span_from_text(invalid_inputs[i])));
    qb_buffer_free(&decoded);
}

static const char *convert_to_iso(const char *input)
{
    qb_datetime datetime;
    out.size = 0;
    if (qb_datetime_parse(&datetime, qb_span_from_text(input)) != strlen(input))
        return "invalid";
    qb_datetime_format_iso(&out, &datetime);
    return qb_buffer_get_text(&out);
}

TEST(times_convert_to_utc_as_in_the_c_library)
{
    uint64_t seed = 3;
    for (int round = 0; round < 20000; round++) {
        const time_t instant = (time_t)random_below(&seed, 4000000) * 1777 - 3000000000;
        const int minutes = (int)random_below(&seed, 1800) - 900;
        const time_t shifted = instant + minutes * 60;
        char local[60];
        char utc[30];
        struct tm parts;
        const size_t used = strftime(local, sizeof local, "%F %T", gmtime_r(&shifted, &parts));
        snprintf(local + used, sizeof local - used, "%c%02d:%02d", minutes < 0 ? '-' : '+',
                 abs(minutes) / 60, abs(minutes) % 60);
        strftime(utc, sizeof utc, "%FT%TZ", gmtime_r(&instant, &parts));
        assert_string_equal(convert_to_iso(local), utc);
    }
    assert_string_equal(convert_to_iso("0044-03-15 00:10:00.50+00:53:28 BC"),
                        "-0043-03-14T23:16:32.5Z");
    assert_string_equal(convert_to_iso("12345-01-01"), "+12345-01-01");
    assert_string_equal(convert_to_iso("2027-02-30T12:00+01"), "invalid");
}

TEST(a_pack_round_trips_and_corruption_causes_no_read_past_its_end)
{
    pack_writer writer = {0};
    qb_message messages[3] = {{.body = {"one", 3}, .subject = {"s", 1}, .sent_at = 1 << 30},
                              {.subject = {"s", 1}, .headers = {"k\0v", 4}, .sent_at = 1 << 30},
                              {.body = {"three", 5}, .is_disposable = true, .id = {{7}}}};
    for (size_t i = 0; i < QB_COUNT(messages); i++)
        pack_writer_add(&writer, 1, &messages[i]);
    assert_int_equal(writer.pending_packs.count, 1);
    qb_span remaining = qb_buffer_get_span(&writer.data);
    qb_message parsed = {0};
    for (size_t i = 0; i < QB_COUNT(messages); i++) {
        assert_true(pack_read(&remaining, &parsed));
        assert_true(qb_span_equal(parsed.body, messages[i].body) &&
                    qb_span_equal(parsed.subject, messages[i].subject) &&
                    qb_span_equal(parsed.headers, messages[i].headers));
        assert_true(parsed.sent_at == messages[i].sent_at &&
                    parsed.is_disposable == messages[i].is_disposable);
        assert_memory_equal(&parsed.id, &messages[i].id, sizeof parsed.id);
    }
    assert_int_equal(remaining.size, 0);

    uint64_t seed = 4;
    for (int round = 0; round < 20000; round++) {
        writer.data.data[random_below(&seed, (uint32_t)writer.data.size)] =
            (char)random_below(&seed, 256);
        remaining = qb_buffer_get_span(&writer.data);
        while (pack_read(&remaining, &parsed))
            assert_true(parsed.body.data + parsed.body.size <= writer.data.data + writer.data.size);
    }
    pack_writer_free(&writer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_members_keep_their_text),
        cmocka_unit_test(bad_json_is_an_item_error),
        cmocka_unit_test(any_text_survives_json),
        cmocka_unit_test(the_json_writer_separates_members_and_elements),
        cmocka_unit_test(percent_coding_round_trips_and_rejects_malformed_escapes),
        cmocka_unit_test(base64_round_trips_and_rejects_other_text),
        cmocka_unit_test(times_convert_to_utc_as_in_the_c_library),
        cmocka_unit_test(a_pack_round_trips_and_corruption_causes_no_read_past_its_end),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

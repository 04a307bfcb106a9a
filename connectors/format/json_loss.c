/* What PostgreSQL's jsonb and MySQL's JSON would drop from a document without an error. */
#include "format/json.h"

#include <yajl/yajl_parse.h>

#include "base/set.h"
#include "base/vector.h"
#include "format/fit.h"
#include "format/number.h"

typedef struct loss_scan {
    qb_set keys; /* A hash of each key, seeded with the number of its object. */
    QB_VECTOR(uint64_t) open_objects; /* The numbers of the objects that enclose the position. */
    uint64_t object_count;
    bool uses_doubles;
    const char *error_text;
} loss_scan;

static int stop_scan(loss_scan *scan, const char *error_text)
{
    scan->error_text = error_text;
    return 0;
}

static int on_object_start(void *context)
{
    loss_scan *scan = context;
    scan->object_count++;
    QB_VECTOR_ADD(&scan->open_objects, scan->object_count);
    return scan->open_objects.failed ? 0 : 1;
}

static int on_object_end(void *context)
{
    loss_scan *scan = context;
    scan->open_objects.count--;
    return 1;
}

static int on_key(void *context, const unsigned char *text, size_t size)
{
    loss_scan *scan = context;
    const size_t depth = scan->open_objects.count;
    const uint64_t *object = &scan->open_objects.items[depth - 1];
    const uint64_t hash =
        qb_span_hash((qb_span){(const char *)text, size},
                     qb_span_hash((qb_span){(const char *)object, sizeof *object}, 0));
    if (qb_set_contains(&scan->keys, hash))
        return stop_scan(scan, QB_DUPLICATE_KEY);
    return qb_set_add(&scan->keys, hash) ? 1 : 0;
}

static int on_number(void *context, const char *digits, size_t size)
{
    loss_scan *scan = context;
    const qb_span text = {digits, size};
    qb_number number;
    int64_t signed_value = 0;
    uint64_t unsigned_value = 0;
    if (!scan->uses_doubles)
        return 1;
    if (qb_number_parse(&number, text)) {
        const bool is_integer =
            !number.fraction.data && number.exponent.size == 0 &&
            (qb_span_to_int(text, &signed_value) || qb_number_to_unsigned(text, &unsigned_value));
        if (is_integer || qb_number_fits_float(&number, false))
            return 1;
    }
    return stop_scan(scan, "has a number with more digits than the column keeps");
}

const char *qb_json_find_loss(qb_span text, bool uses_doubles)
{
    static const yajl_callbacks callbacks = {.yajl_number = on_number,
                                             .yajl_start_map = on_object_start,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_object_end};
    loss_scan scan = {.uses_doubles = uses_doubles};
    if (!uses_doubles && !(qb_span_contains(text, '{') && qb_span_contains(text, ',')))
        return nullptr;
    yajl_handle parser = yajl_alloc(&callbacks, nullptr, &scan);
    yajl_status status = yajl_status_client_canceled;
    if (parser) {
        yajl_config(parser, yajl_dont_validate_strings, 1);
        status = yajl_parse(parser, (const unsigned char *)text.data, text.size);
        if (status == yajl_status_ok)
            status = yajl_complete_parse(parser);
        yajl_free(parser);
    }
    qb_set_free(&scan.keys);
    QB_VECTOR_FREE(&scan.open_objects);
    if (status == yajl_status_client_canceled && !scan.error_text)
        return "could not be checked for duplicate keys: out of memory";
    return scan.error_text;
}

#include "tm/id.h"

#include <inttypes.h>
#include <stdio.h>

xa_name xa_id_format(const xa_id *id, xa_scope scope)
{
    xa_name name;
    size_t used =
        (size_t)snprintf(name.text, sizeof name.text, "qb1.%s.%016" PRIx64, id->node, id->run);
    if (scope != XA_RUN)
        used +=
            (size_t)snprintf(name.text + used, sizeof name.text - used, ".%" PRIx64, id->number);
    if (scope == XA_BRANCH)
        snprintf(name.text + used, sizeof name.text - used, ".%x", id->branch);
    return name;
}

static bool is_hex(qb_span text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!qb_span_contains(qb_span_from_text("0123456789abcdef"), text.data[i]))
            return false;
    return text.size > 0;
}

bool xa_is_node_id(qb_span text)
{
    return text.size == XA_NODE_SIZE - 1 && is_hex(text);
}

static bool consume_hex_field(qb_span *remaining, size_t max_digits, uint64_t *out)
{
    const qb_span digits = qb_span_split(remaining, '.');
    if (!is_hex(digits) || digits.size > max_digits)
        return false;
    *out = 0;
    for (size_t i = 0; i < digits.size; i++)
        *out = *out * 16 + (uint64_t)(digits.data[i] - (digits.data[i] <= '9' ? '0' : 'a' - 10));
    return true;
}

bool xa_id_parse(xa_id *out, qb_span text, xa_scope scope)
{
    qb_span remaining = text;
    uint64_t branch = 0;
    *out = (xa_id){0};
    if (!qb_span_equal_text(qb_span_split(&remaining, '.'), "qb1"))
        return false;
    const qb_span node = qb_span_split(&remaining, '.');
    if (!xa_is_node_id(node))
        return false;
    memcpy(out->node, node.data, node.size);
    if (!consume_hex_field(&remaining, 16, &out->run) || out->run >> 61 ||
        (scope != XA_RUN && !consume_hex_field(&remaining, 10, &out->number)) ||
        (scope == XA_BRANCH && !consume_hex_field(&remaining, 2, &branch)))
        return false;
    out->branch = (unsigned)branch;
    const xa_name canonical_name = xa_id_format(out, scope);
    return qb_span_equal_text(text, canonical_name.text);
}

#include "base/wire.h"

#include "base/utf8.h"

void qb_wire_add_bytes(qb_buffer *out, qb_span bytes)
{
    qb_wire_add_number(out, bytes.size);
    qb_buffer_add_span(out, bytes);
}

void qb_wire_add_text(qb_buffer *out, const char *text)
{
    qb_wire_add_bytes(out, (qb_span){text, text ? strlen(text) + 1 : 0});
}

uint64_t qb_wire_read_bounded(qb_wire *in, uint64_t max_value)
{
    const uint64_t value = qb_wire_read_number(in);
    return (in->failed |= value > max_value) ? 0 : value;
}

const char *qb_wire_read_optional_text(qb_wire *in)
{
    const qb_span text = qb_wire_read_bytes(in);
    if (text.size == 0)
        return nullptr;
    in->failed |= strnlen(text.data, text.size) != text.size - 1 || !qb_utf8_is_valid(text);
    return in->failed ? nullptr : text.data;
}

const char *qb_wire_read_text(qb_wire *in)
{
    const char *text = qb_wire_read_optional_text(in);
    in->failed |= !text;
    return text ? text : "";
}

void qb_wire_read_exact(qb_wire *in, void *out, size_t size)
{
    const qb_span bytes = qb_wire_read_bytes(in);
    if ((in->failed |= bytes.size != size))
        memset(out, 0, size);
    else
        memcpy(out, bytes.data, size);
}

#include "wal/pgoutput.h"

#include "base/error.h"

/* PostgreSQL's clock counts microseconds since 2000. */
static constexpr int64_t EPOCH_MS = 946684800000;

/* After a failure, every read returns 0 or an empty span. */
typedef struct frame_reader {
    qb_span remaining;
    bool failed;
} frame_reader;

static qb_span read_bytes(frame_reader *in, size_t size)
{
    in->failed |= size > in->remaining.size;
    if (in->failed)
        return (qb_span){"", 0};
    const qb_span bytes = {in->remaining.data, size};
    in->remaining = qb_span_skip(in->remaining, size);
    return bytes;
}

static uint64_t read_integer(frame_reader *in, size_t size)
{
    const qb_span bytes = read_bytes(in, size);
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size; i++)
        value = value << 8 | (unsigned char)bytes.data[i];
    return value;
}

static int64_t read_time(frame_reader *in)
{
    return (int64_t)read_integer(in, 8) / 1000 + EPOCH_MS;
}

static qb_span read_string(frame_reader *in)
{
    const qb_span text = read_bytes(in, strnlen(in->remaining.data, in->remaining.size));
    read_bytes(in, 1);
    return text;
}

/* @p old_cells supplies the unchanged values. */
static void read_tuple(frame_reader *in, pgoutput_frame *frame, qb_span_vector *cells,
                       const qb_span_vector *old_cells)
{
    const size_t count = read_integer(in, 2);
    for (size_t i = 0; i < count && !in->failed; i++) {
        const uint64_t kind = read_integer(in, 1);
        qb_span cell = {0};
        if (kind == 't')
            cell = read_bytes(in, read_integer(in, 4));
        else if (kind == 'u' && old_cells && i < old_cells->count)
            cell = old_cells->items[i];
        else if (kind == 'u')
            frame->is_incomplete = true;
        else
            in->failed |= kind != 'n';
        QB_VECTOR_ADD(cells, cell);
    }
}

static void read_change(frame_reader *in, pgoutput_frame *frame, pgoutput_type type)
{
    frame->type = type;
    frame->relation_id = (uint32_t)read_integer(in, 4);
    uint64_t tag = read_integer(in, 1);
    frame->is_incomplete = type != PGOUTPUT_INSERT && tag != 'O';
    if (type != PGOUTPUT_INSERT && (tag == 'O' || tag == 'K')) {
        read_tuple(in, frame, &frame->old_cells, nullptr);
        if (type == PGOUTPUT_DELETE)
            return;
        tag = read_integer(in, 1);
    }
    in->failed |= tag != 'N' || type == PGOUTPUT_DELETE;
    read_tuple(in, frame, &frame->new_cells, &frame->old_cells);
}

static void read_relation(frame_reader *in, pgoutput_frame *frame)
{
    frame->type = PGOUTPUT_RELATION;
    frame->relation_id = (uint32_t)read_integer(in, 4);
    read_string(in); /* The schema, the name and the replica identity. */
    read_string(in);
    read_bytes(in, 1);
    for (size_t count = read_integer(in, 2); count > 0 && !in->failed; count--) {
        read_bytes(in, 1); /* Whether the column is in the replica identity. */
        const qb_span name = read_string(in);
        const uint32_t type = (uint32_t)read_integer(in, 4);
        read_bytes(in, 4); /* The type's modifier. */
        QB_VECTOR_ADD(&frame->new_cells, name);
        QB_VECTOR_ADD(&frame->ids, type);
    }
}

static void read_truncation(frame_reader *in, pgoutput_frame *frame)
{
    frame->type = PGOUTPUT_TRUNCATE;
    size_t count = read_integer(in, 4);
    read_bytes(in, 1); /* CASCADE and RESTART IDENTITY. */
    for (; count > 0 && !in->failed; count--) {
        const uint32_t id = (uint32_t)read_integer(in, 4);
        QB_VECTOR_ADD(&frame->ids, id);
    }
}

static void read_message(frame_reader *in, pgoutput_frame *frame)
{
    switch (read_integer(in, 1)) {
    case 'B':
        frame->type = PGOUTPUT_BEGIN;
        frame->lsn = read_integer(in, 8);
        frame->time_ms = read_time(in);
        frame->xid = (uint32_t)read_integer(in, 4);
        break;
    case 'C':
        frame->type = PGOUTPUT_COMMIT;
        read_bytes(in, 9); /* Flags, and the position that the begin had. */
        frame->lsn = read_integer(in, 8);
        read_bytes(in, 8);
        break;
    case 'R':
        read_relation(in, frame);
        break;
    case 'I':
        read_change(in, frame, PGOUTPUT_INSERT);
        break;
    case 'U':
        read_change(in, frame, PGOUTPUT_UPDATE);
        break;
    case 'D':
        read_change(in, frame, PGOUTPUT_DELETE);
        break;
    case 'T':
        read_truncation(in, frame);
        break;
    case 'Y':
    case 'O':
    case 'M':
        read_bytes(in, in->remaining.size);
        break;
    default:
        in->failed = true;
    }
}

bool pgoutput_parse(pgoutput_frame *out, qb_span bytes)
{
    frame_reader in = {bytes, false};
    out->type = PGOUTPUT_OTHER;
    out->old_cells.count = out->new_cells.count = out->ids.count = 0;
    const uint64_t kind = read_integer(&in, 1);
    if (kind == 'k') {
        out->type = PGOUTPUT_KEEPALIVE;
        out->lsn = read_integer(&in, 8);
        read_bytes(&in, 8);
        out->needs_reply = read_integer(&in, 1) != 0;
    } else {
        in.failed |= kind != 'w';
        read_bytes(&in, 16); /* Two positions, which are not ordered. */
        const int64_t sent_at_ms = read_time(&in);
        read_message(&in, out);
        if (out->type == PGOUTPUT_BEGIN)
            out->delay_ms = sent_at_ms - out->time_ms;
    }
    return !in.failed && in.remaining.size == 0 && !out->old_cells.failed &&
           !out->new_cells.failed && !out->ids.failed;
}

void pgoutput_free(pgoutput_frame *frame)
{
    QB_VECTOR_FREE(&frame->old_cells);
    QB_VECTOR_FREE(&frame->new_cells);
    QB_VECTOR_FREE(&frame->ids);
}

void pgoutput_write_feedback(char out[PGOUTPUT_FEEDBACK_SIZE], uint64_t lsn, int64_t time_ms,
                             bool needs_reply)
{
    /* The written, the flushed and the applied position, and the clock. */
    const uint64_t fields[] = {lsn, lsn, lsn, (uint64_t)(time_ms - EPOCH_MS) * 1000};
    *out++ = 'r';
    for (size_t i = 0; i < 8 * QB_COUNT(fields); i++)
        *out++ = (char)(fields[i / 8] >> (56 - i % 8 * 8));
    *out = (char)needs_reply;
}

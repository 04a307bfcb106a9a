/* Each partition is a checkpoint, whose version is one more than the next offset. */
#include "store/queue/offsets.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/wire.h"
#include "store/engine/store.h"
#include "store/queue/checkpoint.h"

enum {
    OFFSET_FORMAT = 1
};

typedef struct checkpoint_name {
    char text[64];
} checkpoint_name;

typedef struct offset_reader {
    qb_offset *offset;
    uint64_t format;
    bool is_damaged;
} offset_reader;

static checkpoint_name format_name(const qb_stream *stream, const char *destination,
                                   int32_t partition)
{
    checkpoint_name name;
    snprintf(name.text, sizeof name.text, "offset %" PRId64 " %" PRId32,
             qb_stream_make_key(stream, destination), partition);
    return name;
}

static void on_part(void *context, [[maybe_unused]] const char *name, qb_span data)
{
    offset_reader *reader = context;
    qb_wire wire = {data, false};
    reader->format = qb_wire_read_number(&wire);
    reader->offset->next = (int64_t)qb_wire_read_number(&wire);
    reader->offset->last_record = (int64_t)qb_wire_read_number(&wire) - 1;
    reader->offset->last_hash = (int64_t)qb_wire_read_number(&wire);
    reader->is_damaged = !qb_wire_is_complete(&wire);
}

qbr_status store_offsets_read(qb_store *store, const char *destination, const qb_stream *stream,
                              qb_stored_offsets *out, qbr_error *error)
{
    out->destination = destination;
    out->location_hash = out->origin_hash =
        qb_span_hash(qb_span_from_text(qb_store_get_log(store)->node), 0);
    for (int32_t i = 0; i < stream->partition_count; i++) {
        offset_reader reader = {.offset = &out->offsets[i]};
        int64_t version = 0;
        if (store_checkpoint_read(store, format_name(stream, destination, i).text, &version,
                                  on_part, &reader, error) != QBR_OK)
            return error->status;
        if (reader.format > OFFSET_FORMAT)
            return store_checkpoint_fail_format("the node's offset", reader.format, OFFSET_FORMAT,
                                                error);
        if (reader.is_damaged)
            return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_CORRUPT,
                              "the node's offset for partition %" PRId32 " is damaged", i);
    }
    return QBR_OK;
}

qbr_status store_offsets_apply(store_db *db, const char *destination,
                               const qb_offset_update *update, qbr_error *error)
{
    qbr_status status = QBR_OK;
    for (size_t i = 0; i < update->count && status == QBR_OK; i++) {
        const qb_offset_change *change = &update->changes[i];
        const checkpoint_name name = format_name(update->stream, destination, change->partition);
        store_checkpoint checkpoint = {.stream = name.text,
                                       .previous_version = change->expected_next + 1,
                                       .version = change->offset.next + 1};
        qb_buffer data = {0};
        qb_wire_add_number(&data, OFFSET_FORMAT);
        qb_wire_add_number(&data, (uint64_t)change->offset.next);
        qb_wire_add_number(&data, (uint64_t)(change->offset.last_record + 1));
        qb_wire_add_number(&data, (uint64_t)change->offset.last_hash);
        store_checkpoint_set_only_part(&checkpoint, &data);
        status = store_checkpoint_apply(db, &checkpoint, error);
        qb_buffer_free(&checkpoint.parts);
        if (status != QBR_OK && error->cause == QBR_CAUSE_OUTDATED)
            status = qb_fail_stale_offset(change, error);
    }
    return status;
}

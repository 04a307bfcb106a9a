#include "fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void fuzz_fail(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: broken promise: %s\n", file, line, condition);
    abort();
}

bool check_result(qbr_status status, const qbr_error *error)
{
    if (status == QBR_OK)
        return true;
    require(status != QBR_TIMEOUT && error->status == status);
    require(error->message[0] && !strpbrk(error->message, "\n\r\x1b"));
    return false;
}

const char *consume_line(qb_span *remaining, qb_arena *arena)
{
    return remaining->data ? qb_arena_copy(arena, qb_span_split(remaining, '\n')).data : nullptr;
}

const char *write_memory_file(qb_span contents)
{
    static int file = -1;
    static char path[32];
    if (file < 0) {
        require((file = memfd_create("input", MFD_CLOEXEC)) >= 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    }
    require(ftruncate(file, 0) == 0);
    require(contents.size == 0 ||
            pwrite(file, contents.data, contents.size, 0) == (ssize_t)contents.size);
    return path;
}

bool are_messages_equal(const qb_message *a, const qb_message *b)
{
    return qb_span_equal(qb_id_to_span(&a->id), qb_id_to_span(&b->id)) &&
           qb_span_equal(a->body, b->body) && qb_span_equal(a->subject, b->subject) &&
           qb_span_equal(a->content_type, b->content_type) &&
           qb_span_equal(a->correlation_id, b->correlation_id) &&
           qb_span_equal(a->headers, b->headers) && a->sent_at == b->sent_at &&
           a->target_queue_kind == b->target_queue_kind && a->is_disposable == b->is_disposable;
}

/* Fuzz targets. Each accepts any bytes, and aborts if qbridge violates an invariant. No target can
 * start a program, resolve a host name or open a connection, because those functions are
 * replaced. */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include "base/arena.h"
#include "base/buffer.h"
#include "message/message.h"

typedef void fuzz_target(qb_span input);

fuzz_target fuzz_branch_id, fuzz_config, fuzz_csv, fuzz_json_row, fuzz_odbc_address, fuzz_pack,
    fuzz_peer_reply, fuzz_peer_request, fuzz_pgoutput, fuzz_queue_address, fuzz_selector,
    fuzz_xml_row;

/** The names that the linker's --wrap gives to a wrapper, and to the wrapped function. */
#define WRAPPER(name) __wrap_##name
#define ORIGINAL(name) __real_##name

[[noreturn]] void fuzz_fail(const char *condition, const char *file, int line);

#define require(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))

/** Whether @p status is QBR_OK. If not, requires @p error to have that status and a one-line
 * message. */
bool check_result(qbr_status status, const qbr_error *error);

static inline bool is_subspan(qb_span inner, qb_span outer)
{
    return inner.size == 0 ||
           (inner.data >= outer.data && inner.data + inner.size <= outer.data + outer.size);
}

/** Consumes a line of @p remaining, and returns the line as a C string in @p arena. Returns nullptr
 * at the end of the input. */
const char *consume_line(qb_span *remaining, qb_arena *arena);

/** Replaces the contents of an in-memory file with @p contents, and returns the file's path. */
const char *write_memory_file(qb_span contents);

/** Whether two messages are equal in every field that a pack stores. */
bool are_messages_equal(const qb_message *a, const qb_message *b);

/** Converts @p body to a row of a table with every kind of column. If the conversion succeeds,
 * requires that a further round trip of the row produces the same message. */
void require_stable_row(qb_span body, const char *content_type);

#endif

#include <qbridge/history.h>

#include <ctype.h>
#include <time.h>

#include "base/units.h"
#include "client/message.h"
#include "format/datetime.h"
#include "node/recovery.h"
#include "store/queue/trace.h"

static_assert((int)QBR_STATE_QUARANTINED == QB_TRACE_QUARANTINED &&
                  (int)QBR_STATE_RECEIVED == QB_TRACE_LEFT &&
                  (int)QBR_STATE_PURGED == (int)QB_TRACE_LEFT + QB_EXIT_PURGED,
              "the states are converted by casts");

const char *qbr_message_get_state_name(qbr_message_state state)
{
    static const char *const names[] = {"ready",       "delayed",  "held",  "arriving",
                                        "quarantined", "received", "moved", "taken",
                                        "rejected",    "expired",  "purged"};
    static_assert(QB_COUNT(names) == QBR_STATE_PURGED + 1);
    return names[state];
}

static void visit_record(const qb_trace_record *record, qbr_trace_fn *visit, void *context)
{
    const xa_name transaction = xa_id_format(&record->transaction, XA_TRANSACTION);
    qbr_message message;
    message_init_borrowed(&message, &record->message);
    visit(context,
          &(qbr_trace_record){record->queue,
                              (qbr_message_state)((unsigned)record->state + record->exit.outcome),
                              &message, record->arrived_at, record->due_at, record->left_at,
                              nullify_empty(record->exit.destination),
                              record->transaction.number != 0 ? transaction.text : nullptr});
}

qbr_status qbr_node_trace(qbr_node *node, const char *id, qbr_trace_fn *visit, void *context,
                          qbr_error *error)
{
    qb_trace trace = {0};
    qb_id parsed_id;
    if (!qb_id_parse(&parsed_id, id))
        return qb_fail(error, QBR_USAGE, "\"%s\" is not a message id", id);
    node_recover(node, nullptr, false);
    const qbr_status status = qb_trace_find(&trace, node->store, &parsed_id, error);
    for (size_t i = 0; i < trace.records.count && status == QBR_OK; i++)
        visit_record(&trace.records.items[i], visit, context);
    qb_trace_free(&trace);
    return status;
}

static bool parse_timestamp(int64_t *out, qb_span text)
{
    qb_datetime datetime;
    if (text.size == 0 || qb_datetime_parse(&datetime, text) != text.size || datetime.year > 9999 ||
        datetime.year < 1 ||
        !qb_datetime_add_second(
            &(qb_datetime){datetime.year, datetime.month, datetime.day, .second = 0}))
        return false;
    struct tm fields = {.tm_year = (int)datetime.year - 1900,
                        .tm_mon = datetime.month - 1,
                        .tm_mday = datetime.day,
                        .tm_hour = datetime.hour,
                        .tm_min = datetime.minute,
                        .tm_sec = datetime.second,
                        .tm_isdst = -1};
    *out = datetime.has_zone ? timegm(&fields) : mktime(&fields);
    for (size_t i = 0; i < 3; i++)
        *out = *out * 10 + (i < datetime.fraction.size ? datetime.fraction.data[i] - '0' : 0);
    return true;
}

qbr_status qbr_time_parse(int64_t *out, const char *text, qbr_error *error)
{
    int64_t age_ms = 0;
    /* A bare number could be a year or a date. */
    if (*text && isalpha((unsigned char)text[strlen(text) - 1]) && qb_parse_duration(text, &age_ms))
        *out = qb_realtime_ms() - age_ms;
    else if (!parse_timestamp(out, qb_span_from_text(text)))
        return qb_fail(
            error, QBR_USAGE,
            "\"%.60s\" is neither a time such as 2026-01-31T09:30:00Z nor an age such as 24h",
            text);
    return QBR_OK;
}

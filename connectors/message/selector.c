#include "message/selector.h"

#include <stdlib.h>

#include "base/vector.h"
#include "format/glob.h"
#include "message/change.h"
#include "message/document.h"
#include "message/path.h"

typedef struct field_condition {
    qb_span name;
    qb_span pattern;
} field_condition;

struct qb_selector {
    qb_arena arena;
    QB_VECTOR(qb_id) ids; /* Sorted. */
    QB_VECTOR(field_condition) field_conditions;
    qb_span subject;
    qb_span origin;
    qb_document document; /* `document` and `strings` are reused for each message. */
    qb_arena strings;
    qb_path_reader paths;
};

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(qb_id));
}

static qbr_status read_conditions(qb_selector *selector, const qb_conditions *conditions,
                                  qbr_error *error)
{
    for (const char *const *text = conditions->ids; text && *text; text++) {
        qb_id id;
        if (!qb_id_parse(&id, *text))
            return qb_fail(error, QBR_USAGE, "\"%s\" is not a message id", *text);
        QB_VECTOR_ADD(&selector->ids, id);
    }
    if (selector->ids.count > 0)
        qsort(selector->ids.items, selector->ids.count, sizeof(qb_id), compare_ids);
    for (const char *const *text = conditions->fields; text && *text; text++) {
        field_condition condition = {.pattern =
                                         qb_arena_copy(&selector->arena, qb_span_from_text(*text))};
        condition.name = qb_span_split(&condition.pattern, '=');
        if (!condition.pattern.data || condition.name.size == 0)
            return qb_fail(error, QBR_USAGE, "\"%s\" is not of the form field=pattern", *text);
        if (!qb_glob_is_within_limit(condition.pattern))
            return qb_fail(error, QBR_USAGE,
                           "the pattern for field \"%.*s\" has over %d bytes after one \"*\"",
                           QB_SPAN_ARGS(condition.name), QB_GLOB_MAX_SEGMENT);
        QB_VECTOR_ADD(&selector->field_conditions, condition);
    }
    selector->origin = qb_arena_copy(&selector->arena, qb_span_from_text(conditions->origin));
    selector->subject = qb_arena_copy(&selector->arena, qb_span_from_text(conditions->subject));
    for (qb_span remaining = selector->subject; remaining.data;)
        if (qb_span_equal_text(qb_span_split(&remaining, '.'), ">") && remaining.data)
            return qb_fail(error, QBR_USAGE, "\">\" must be the last part of the subject \"%s\"",
                           conditions->subject);
    return selector->ids.failed || selector->field_conditions.failed || selector->arena.failed
               ? qb_fail_memory(error)
               : QBR_OK;
}

qbr_status qb_selector_open(qb_selector **out, const qb_conditions *conditions, qbr_error *error)
{
    qb_selector *selector = calloc(1, sizeof *selector);
    *out = nullptr;
    if (!selector)
        return qb_fail_memory(error);
    const qbr_status status = read_conditions(selector, conditions, error);
    if (status == QBR_OK &&
        (selector->ids.count || selector->field_conditions.count || selector->subject.data ||
         selector->origin.data || conditions->is_delayed))
        *out = selector;
    else
        qb_selector_free(selector);
    return status;
}

static bool subject_matches(qb_span pattern, qb_span subject)
{
    if (subject.size == 0)
        return pattern.size == 0;
    while (pattern.data && subject.data) {
        const qb_span pattern_part = qb_span_split(&pattern, '.');
        const qb_span part = qb_span_split(&subject, '.');
        if (qb_span_equal_text(pattern_part, ">"))
            return true;
        if (!qb_span_equal_text(pattern_part, "*") && !qb_span_equal(pattern_part, part))
            return false;
    }
    return !pattern.data && !subject.data;
}

static bool field_matches(qb_selector *selector, const field_condition *condition)
{
    const qb_field *found =
        qb_path_find(&selector->paths, qb_document_get_fields(&selector->document), condition->name,
                     &selector->strings);
    return found && qb_glob_matches(condition->pattern, found->text);
}

static bool describes_row(const field_condition *condition)
{
    const qb_span field =
        qb_span_split(&(qb_span){condition->name.data, condition->name.size}, '.');
    return qb_span_equal_text(field, "key") || qb_span_equal_text(field, "before") ||
           qb_span_equal_text(field, "after");
}

static bool fields_match(qb_selector *selector, const qb_message *message, bool ignores_row)
{
    qbr_error parse_error;
    qb_arena_clear(&selector->strings);
    if (qb_document_read(&selector->document, message, &selector->strings, &parse_error) != QBR_OK)
        return false;
    for (size_t i = 0; i < selector->field_conditions.count; i++)
        if (!(ignores_row && describes_row(&selector->field_conditions.items[i])) &&
            !field_matches(selector, &selector->field_conditions.items[i]))
            return false;
    return true;
}

bool qb_selector_matches(qb_selector *selector, const qb_message *message)
{
    if (!selector)
        return true;
    if (selector->ids.count > 0 && !bsearch(&message->id, selector->ids.items, selector->ids.count,
                                            sizeof(qb_id), compare_ids))
        return false;
    if (selector->subject.data && !subject_matches(selector->subject, message->subject))
        return false;
    if (selector->origin.data &&
        !qb_span_equal_fold(selector->origin,
                            qb_headers_find(message->headers, qb_span_from_text(QB_DEAD_ORIGIN))))
        return false;
    return selector->field_conditions.count == 0 || fields_match(selector, message, false);
}

/* A value can have any number of parts, so only the text before the first one is compared. */
static bool template_can_match(qb_span pattern, qb_span template)
{
    qb_span prefix = qb_span_split(&template, '{');
    if (!template.data)
        return subject_matches(pattern, prefix);
    while (pattern.data) {
        const qb_span pattern_part = qb_span_split(&pattern, '.');
        const qb_span part = qb_span_split(&prefix, '.');
        const bool is_wildcard = qb_span_equal_text(pattern_part, "*");
        if (qb_span_equal_text(pattern_part, ">"))
            return true;
        if (!prefix.data)
            return is_wildcard ||
                   qb_span_equal((qb_span){pattern_part.data, qb_min(pattern_part.size, part.size)},
                                 part);
        if (!is_wildcard && !qb_span_equal(pattern_part, part))
            return false;
    }
    return false;
}

bool qb_selector_matches_subscription(qb_selector *selector, const qb_message *message)
{
    if (qb_selector_matches(selector, message))
        return true;
    if (!qb_is_truncation(message))
        return false;
    const qb_span template =
        qb_headers_find(message->headers, qb_span_from_text(QB_SUBJECT_TEMPLATE_HEADER));
    const bool can_match_subject =
        !selector->subject.data || subject_matches(selector->subject, message->subject) ||
        (template.data && template_can_match(selector->subject, template));
    return can_match_subject && fields_match(selector, message, true);
}

void qb_selector_free(qb_selector *selector)
{
    if (!selector)
        return;
    qb_arena_free(&selector->arena);
    qb_arena_free(&selector->strings);
    QB_VECTOR_FREE(&selector->ids);
    QB_VECTOR_FREE(&selector->field_conditions);
    qb_document_free(&selector->document);
    qb_path_reader_free(&selector->paths);
    free(selector);
}

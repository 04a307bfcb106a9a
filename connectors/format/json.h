/* JSON parsing and serialization. Numbers stay text, so no digit is lost. Only json_read.c,
 * json_loss.c and json_canonical.c depend on the parser library. */
#ifndef QB_FORMAT_JSON_H
#define QB_FORMAT_JSON_H

#include "base/arena.h"
#include "base/json_string.h"
#include "base/vector.h"
#include "format/field.h"

typedef enum qb_json_container_type {
    QB_JSON_OBJECT,
    QB_JSON_ARRAY
} qb_json_container_type;

/** Replaces the contents of @p fields with a qb_field for each member. They point into @p text or
 * @p arena. Fails with QBR_ITEM unless @p text is one value of type @p container_type. */
qbr_status qb_json_read(qb_span text, qb_json_container_type container_type,
                        qb_field_vector *fields, qb_arena *arena, qbr_error *error);

/** Like qb_json_read() for an object. In the same pass, replaces the contents of @p children with
 * the members of those members that are objects. */
qbr_status qb_json_read_nested(qb_span text, qb_field_vector *fields, qb_field_vector *children,
                               qb_arena *arena, qbr_error *error);

/** Returns those of @p children that are members of the object @p parent. */
qb_field_list qb_json_get_children(const qb_field_vector *children, qb_span parent);

/** Parses one value of any type into @p arena. Returns false if @p text is not JSON. */
bool qb_json_read_value(qb_span text, qb_field *out, qb_arena *arena);

/** Whether @p text is one JSON value of any type. */
bool qb_json_is_valid(qb_span text);

/** Finds what a database that decomposes valid JSON would lose of @p text: a duplicate key or, with
 * @p uses_doubles, digits of a number. Returns nullptr, or an error text that completes the
 * sentence "the value ...". */
const char *qb_json_find_loss(qb_span text, bool uses_doubles);

/** Whether @p json has an unpaired surrogate escape, which the parser would silently replace with a
 * question mark or other incorrect text. */
bool qb_json_has_lone_surrogate(qb_span json);

/** Appends bytes that are equal for two documents exactly if those differ only in white space,
 * escapes, the notation of numbers, and the order of members with different names. Returns false,
 * leaving @p out incomplete, if @p text cannot be parsed exactly. */
bool qb_json_add_canonical(qb_buffer *out, qb_span text);

#endif

/* Builds SQL statements. User values are passed as parameters, and names are quoted. */
#ifndef QB_SQL_CORE_BUILDER_H
#define QB_SQL_CORE_BUILDER_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/vector.h"
#include "sql/core/driver.h"

typedef struct sql_builder {
    const sql_connection *connection;
    qb_buffer text;
    QB_VECTOR(sql_param) params; /* The bytes must stay valid until the statement has run. */
} sql_builder;

typedef struct sql_var {
    const char *name;
    const char *value;
} sql_var;

/** A list of variables, such as SQL_VARS({"table", name}). */
#define SQL_VARS(...) ((const sql_var[]){__VA_ARGS__, {0}})

/** Clears @p builder, for a statement on @p connection. Also accepts a zeroed builder. */
void sql_builder_reset(sql_builder *builder, const sql_connection *connection);

/** Appends @p template, where {name} is replaced by the text of a variable in @p vars and {:name}
 * passes the variable as a parameter. Other braces are copied, and comment lines are omitted. */
void sql_add_template(sql_builder *builder, const char *template, const sql_var *vars);

/** Returns the expansion of @p template, which has no parameters, in @p arena. */
const char *sql_format_template(const char *template, const sql_var *vars, qb_arena *arena);

static inline void sql_add_text(sql_builder *builder, const char *text)
{
    qb_buffer_add_text(&builder->text, text);
}

/** Appends @p prefix, the user-supplied SQL @p text, a newline and @p suffix. The newline ends any
 * line comment in @p text. */
void sql_add_user_fragment(sql_builder *builder, const char *prefix, const char *text,
                           const char *suffix);

/** Appends @p value as a parameter, substituted for {value} in @p wrapper unless that is
 * nullptr. */
void sql_add_param(sql_builder *builder, const char *wrapper, sql_param value);

/** Appends @p name between two @p quote characters, and doubles each one in @p name. A @p quote of
 * NUL appends only @p name. */
void sql_add_quoted_name(qb_buffer *out, qb_span name, char quote);

/** Like sql_add_quoted_name(), with the quote character of the connection. */
void sql_add_name(sql_builder *builder, qb_span name);

/** Sets the text and parameters of @p out, which are valid until @p builder changes. */
qbr_status sql_builder_finish(sql_builder *builder, sql_statement *out, qbr_error *error);

void sql_builder_free(sql_builder *builder);

#endif

#include "sql/core/builder.h"

void sql_builder_reset(sql_builder *builder, const sql_connection *connection)
{
    builder->connection = connection;
    qb_buffer_clear(&builder->text);
    QB_VECTOR_CLEAR(&builder->params);
}

static const char *add_variable(sql_builder *builder, const char *brace, const sql_var *var)
{
    const bool as_param = brace[1] == ':';
    const qb_span name = {brace + 1 + as_param, strcspn(brace + 1 + as_param, "}")};
    for (; var && var->name && name.data[name.size]; var++) {
        if (!qb_span_equal_text(name, var->name))
            continue;
        if (as_param)
            sql_add_param(builder, nullptr,
                          (sql_param){qb_span_from_text(var->value), SQL_AS_TEXT});
        else
            sql_add_text(builder, var->value);
        return name.data + name.size + 1;
    }
    qb_buffer_add_char(&builder->text, '{');
    return brace + 1;
}

void sql_add_template(sql_builder *builder, const char *template, const sql_var *vars)
{
    for (const char *cursor = template; *cursor;) {
        const bool line_start = cursor == template || cursor[-1] == '\n';
        if (line_start && strncmp(cursor + strspn(cursor, " "), "--", 2) == 0) {
            cursor += strcspn(cursor, "\n");
            cursor += *cursor == '\n';
        } else if (*cursor == '{') {
            cursor = add_variable(builder, cursor, vars);
        } else {
            size_t literal_size = strcspn(cursor, "{\n");
            literal_size += cursor[literal_size] == '\n';
            qb_buffer_add(&builder->text, cursor, literal_size);
            cursor += literal_size;
        }
    }
}

const char *sql_format_template(const char *template, const sql_var *vars, qb_arena *arena)
{
    sql_builder builder = {0};
    sql_add_template(&builder, template, vars);
    return qb_arena_take_text(arena, &builder.text);
}

void sql_add_user_fragment(sql_builder *builder, const char *prefix, const char *text,
                           const char *suffix)
{
    sql_add_text(builder, prefix);
    sql_add_text(builder, text);
    sql_add_text(builder, "\n");
    sql_add_text(builder, suffix);
}

void sql_add_param(sql_builder *builder, const char *wrapper, sql_param value)
{
    static const char placeholder[] = "{value}";
    const char *match = wrapper ? strstr(wrapper, placeholder) : nullptr;
    if (match)
        qb_buffer_add(&builder->text, wrapper, (size_t)(match - wrapper));
    QB_VECTOR_ADD(&builder->params, value);
    if (builder->connection->driver->has_numbered_params) {
        qb_buffer_add_char(&builder->text, '$');
        qb_buffer_add_int(&builder->text, (int64_t)builder->params.count);
    } else {
        qb_buffer_add_char(&builder->text, '?');
    }
    if (match)
        sql_add_text(builder, match + sizeof placeholder - 1);
}

void sql_add_quoted_name(qb_buffer *out, qb_span name, char quote)
{
    qb_buffer_add(out, &quote, quote != '\0');
    for (size_t i = 0; i < name.size; i++) {
        if (name.data[i] == quote)
            qb_buffer_add_char(out, quote);
        qb_buffer_add_char(out, name.data[i]);
    }
    qb_buffer_add(out, &quote, quote != '\0');
}

void sql_add_name(sql_builder *builder, qb_span name)
{
    sql_add_quoted_name(&builder->text, name, builder->connection->quote);
}

qbr_status sql_builder_finish(sql_builder *builder, sql_statement *out, qbr_error *error)
{
    out->text = qb_buffer_get_text(&builder->text);
    out->params = builder->params.items;
    out->param_count = builder->params.count;
    return builder->text.failed || builder->params.failed ? qb_fail_memory(error) : QBR_OK;
}

void sql_builder_free(sql_builder *builder)
{
    qb_buffer_free(&builder->text);
    QB_VECTOR_FREE(&builder->params);
}

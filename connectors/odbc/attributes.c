#include "odbc/attributes.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <strings.h>

#include "format/percent.h"

odbc_attribute *attributes_find(const odbc_attributes *attributes, const char *key)
{
    for (size_t i = 0; i < attributes->list.count; i++)
        if (strcasecmp(attributes->list.items[i].key, key) == 0)
            return &attributes->list.items[i];
    return nullptr;
}

const char *attributes_get(const odbc_attributes *attributes, const char *key)
{
    const odbc_attribute *found = attributes_find(attributes, key);
    return found ? found->value : nullptr;
}

static qb_span trim_whitespace(qb_span text)
{
    while (text.size > 0 && isspace((unsigned char)text.data[0]))
        text = qb_span_skip(text, 1);
    while (text.size > 0 && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}

void attributes_add(odbc_attributes *attributes, qb_span key, qb_span value, bool from_file)
{
    const odbc_attribute added = {qb_arena_copy(attributes->arena, trim_whitespace(key)).data,
                                  qb_arena_copy(attributes->arena, value).data, from_file};
    if (value.data && !attributes_find(attributes, added.key))
        QB_VECTOR_ADD(&attributes->list, added);
}

/* A key cannot be quoted with braces, so one that contains ';' would reach the driver as two. */
static bool is_key(qb_span text)
{
    return trim_whitespace(text).size > 0 && !qb_span_contains(text, ';');
}

/* Consumes a value from @p remaining. Within braces, "}}" is an escaped "}". Returns false if the
 * braces are not closed. */
static bool consume_value(qb_span *remaining, qb_buffer *value)
{
    value->size = 0;
    *remaining = trim_whitespace(*remaining);
    if (!qb_span_starts_with(*remaining, "{")) {
        qb_buffer_add_span(value, trim_whitespace(qb_span_split(remaining, ';')));
        return true;
    }
    for (*remaining = qb_span_skip(*remaining, 1);; *remaining = qb_span_skip(*remaining, 1)) {
        qb_buffer_add_span(value, qb_span_split(remaining, '}'));
        if (!qb_span_starts_with(*remaining, "}"))
            return remaining->data && trim_whitespace(qb_span_split(remaining, ';')).size == 0;
        qb_buffer_add_char(value, '}');
    }
}

qbr_status attributes_read_string(odbc_attributes *attributes, const char *text, qbr_error *error)
{
    qb_buffer value = {0};
    bool valid = true;
    for (qb_span remaining = qb_span_from_text(text);
         valid && trim_whitespace(remaining).size > 0;) {
        if (qb_span_starts_with(remaining = trim_whitespace(remaining), ";")) {
            remaining = qb_span_skip(remaining, 1);
            continue;
        }
        const qb_span key = qb_span_split(&remaining, '=');
        valid = remaining.data && is_key(key) && consume_value(&remaining, &value);
        attributes_add(attributes, key, qb_buffer_get_span(&value), false);
    }
    attributes->list.failed |= value.failed;
    qb_buffer_free(&value);
    if (valid)
        return QBR_OK;
    (void)qb_fail(error, QBR_USAGE, "the ODBC address is malformed");
    qb_error_set_hint(error, "write odbc:DSN=shop or odbc:Driver=NAME;Key=value, with braces "
                             "around a value that has a semicolon");
    return QBR_USAGE;
}

static bool add_decoded(odbc_attributes *attributes, qb_span key, qb_span text)
{
    qb_buffer value = {0};
    const bool valid = !text.data || qb_percent_decode(&value, text);
    if (value.size > 0)
        attributes_add(attributes, key, qb_buffer_get_span(&value), false);
    attributes->list.failed |= value.failed;
    qb_buffer_free(&value);
    return valid;
}

qbr_status attributes_read_url(odbc_attributes *attributes, const char *text, qbr_error *error)
{
    qb_span query = qb_span_from_text(text);
    qb_span database = qb_span_split(&query, '?');
    qb_span port = qb_span_split(&database, '/');
    qb_span password = qb_span_contains(port, '@') ? qb_span_split(&port, '@') : (qb_span){0};
    const qb_span user = qb_span_split(&password, ':');
    const bool bracketed = qb_span_starts_with(port, "[");
    qb_span host = qb_span_split(&port, bracketed ? ']' : ':');
    int64_t number = 1;
    if (bracketed) {
        host = qb_span_skip(host, 1);
        qb_span_split(&port, ':');
    }
    bool valid =
        database.size > 0 && !qb_span_contains(host, '@') && !qb_span_contains(database, '@') &&
        (!port.data || qb_span_to_int(port, &number)) && number > 0 && number <= UINT16_MAX &&
        add_decoded(attributes, qb_span_from_text("Server"), host) &&
        add_decoded(attributes, qb_span_from_text("Port"), port) &&
        add_decoded(attributes, qb_span_from_text("Database"), database) &&
        add_decoded(attributes, qb_span_from_text("UID"), user) &&
        add_decoded(attributes, qb_span_from_text("PWD"), password);
    while (valid && query.data) {
        qb_span value = qb_span_split(&query, '&');
        const qb_span key = qb_span_split(&value, '=');
        valid = value.data && is_key(key) && !qb_span_contains(key, '@') &&
                add_decoded(attributes, key, value);
    }
    if (valid)
        return QBR_OK;
    (void)qb_fail(error, QBR_USAGE, "the MariaDB address is malformed");
    qb_error_set_hint(error,
                      "write mariadb://user@host:port/database, with any of @ / ? %% in a name "
                      "or password as %%40 %%2F %%3F %%25");
    return QBR_USAGE;
}

static int on_line(void *context, const char *section, const char *key, const char *value)
{
    qb_span text = qb_span_from_text(value);
    if (text.size >= 2 && text.data[0] == '{' && text.data[text.size - 1] == '}')
        text = (qb_span){text.data + 1, text.size - 2};
    if (strcasecmp(section, "ODBC") != 0)
        return 1;
    attributes_add(context, qb_span_from_text(key), text, true);
    return is_key(qb_span_from_text(key));
}

/* Strips each line's indentation, which the INI parser would treat as a continuation. */
static char *read_unindented_line(char *line, int size, void *file)
{
    if (!fgets(line, size, file))
        return nullptr;
    const size_t indent_size = strspn(line, " \t");
    return memmove(line, line + indent_size, strlen(line + indent_size) + 1);
}

qbr_status attributes_read_file(odbc_attributes *attributes, const char *path, qbr_error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return qb_fail(error, QBR_FAILED, "cannot read the File DSN \"%s\": %s", path,
                       strerror(errno));
    const int first_byte = getc(file);
    if (first_byte != EOF)
        (void)ungetc(first_byte, file);
    const int error_line = first_byte == 0xff || first_byte == 0xfe
                               ? 0
                               : ini_parse_stream(read_unindented_line, file, on_line, attributes);
    (void)fclose(file);
    if (first_byte == 0xff || first_byte == 0xfe)
        return qb_fail(error, QBR_FAILED, "the File DSN \"%s\" is UTF-16, expected UTF-8", path);
    if (error_line != 0)
        return qb_fail(error, QBR_FAILED,
                       "line %d of the File DSN \"%s\" is not a [section] or a "
                       "key=value of under 200 bytes",
                       error_line, path);
    if (!attributes_find(attributes, "Driver") && !attributes_find(attributes, "DSN"))
        return qb_fail(error, QBR_FAILED, "the File DSN \"%s\" has no DRIVER in an [ODBC] section",
                       path);
    return QBR_OK;
}

void attributes_write_entry(const odbc_attribute *attribute, qb_buffer *out)
{
    const qb_span value = qb_span_from_text(attribute->value);
    const bool braced = qb_span_contains(value, ';') || qb_span_starts_with(value, "{") ||
                        trim_whitespace(value).size != value.size;
    qb_buffer_printf(out, "%s=%s", attribute->key, braced ? "{" : "");
    for (size_t i = 0; i < value.size; i++)
        qb_buffer_add(out, (const char[]){value.data[i], '}'},
                      braced && value.data[i] == '}' ? 2 : 1);
    qb_buffer_add_text(out, braced ? "};" : ";");
}

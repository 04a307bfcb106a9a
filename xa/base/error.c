#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

/* Makes @p text one line of valid UTF-8, even if truncation split a character. Error messages quote
 * user data, and are written to terminals, logs and headers. */
static void sanitize_text(char *text)
{
    const size_t size = strlen(text);
    for (size_t offset = 0; offset < size;) {
        const size_t length = qb_utf8_get_char_length(text + offset, size - offset);
        if (length == 0)
            text[offset] = '?';
        else if ((unsigned char)text[offset] < ' ' || text[offset] == '\x7f')
            text[offset] = ' ';
        offset += length ? length : 1;
    }
}

void qb_error_vset(qbr_error *error, qbr_cause cause, const char *format, va_list arguments)
{
    char text[sizeof error->message]; /* An argument may be the previous message. */
    vsnprintf(text, sizeof text, format, arguments);
    sanitize_text(text);
    memcpy(error->message, text, strlen(text) + 1);
    error->cause = cause;
    error->hint[0] = '\0';
}

void qb_error_set(qbr_error *error, qbr_cause cause, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    qb_error_vset(error, cause, format, arguments);
    va_end(arguments);
}

void qb_error_set_hint(qbr_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->hint, sizeof error->hint, format, arguments);
    va_end(arguments);
    sanitize_text(error->hint);
}

void qb_error_add_prefix(qbr_error *error, const char *format, ...)
{
    char text[2 * sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof error->message / 2, format, arguments);
    va_end(arguments);
    const size_t used = strlen(text);
    snprintf(text + used, sizeof text - used, ": %s", error->message);
    text[sizeof error->message - 1] = '\0';
    sanitize_text(text);
    memcpy(error->message, text, strlen(text) + 1);
}

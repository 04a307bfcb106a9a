/* Looks up the password for an address that has none. */
#include "base/utf8.h"
#include "broker/url.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static qbr_status search_password_file(FILE *file, const broker_url *url,
                                       char out[BROKER_TEXT_SIZE], qbr_error *error)
{
    char line[4 * QB_ADDRESS_SIZE];
    broker_url entry;
    for (unsigned line_number = 1; !out[0] && fgets(line, sizeof line, file); line_number++) {
        const qb_span text = qb_span_trim(qb_utf8_skip_bom(qb_span_from_text(line)));
        if (text.size == 0 || text.data[0] == '#')
            continue;
        line[(size_t)(text.data - line) + text.size] = '\0';
        if (broker_url_parse(&entry, url->syntax, text.data, error) != QBR_OK) {
            qb_error_add_prefix(error, "line %u", line_number);
            return qb_error_set_status(error, QBR_FAILED);
        }
        if (entry.uses_tls == url->uses_tls && strcmp(entry.user, url->user) == 0 &&
            broker_url_has_common_host(&entry, url))
            memcpy(out, entry.password, BROKER_TEXT_SIZE);
    }
    return ferror(file) ? qb_fail(error, QBR_FAILED, "%s", strerror(errno)) : QBR_OK;
}

static qbr_status read_password_file(const broker_url *url, char out[BROKER_TEXT_SIZE],
                                     qbr_error *error)
{
    const char *configured_path = secure_getenv(url->syntax->passfile_variable);
    const char *home = secure_getenv("HOME");
    char default_path[PATH_MAX];
    struct stat info;
    snprintf(default_path, sizeof default_path, "%s/%s", home ? home : "",
             url->syntax->default_passfile);
    const char *path = configured_path && *configured_path ? configured_path : default_path;
    FILE *file = fopen(path, "re");
    if (!file && path == default_path && (errno == ENOENT || errno == ENOTDIR))
        return QBR_OK;
    const qbr_status status =
        !file || fstat(fileno(file), &info) != 0 ? qb_fail(error, QBR_FAILED, "%s", strerror(errno))
        : info.st_mode & (S_IRWXG | S_IRWXO)
            ? qb_fail(error, QBR_FAILED,
                      "the file is accessible to group or others; set mode 600 with chmod")
            : search_password_file(file, url, out, error);
    if (file)
        (void)fclose(file);
    if (status != QBR_OK)
        qb_error_add_prefix(error, "cannot use the password file \"%s\"", path);
    return status;
}

qbr_status broker_find_password(const broker_url *url, char out[BROKER_TEXT_SIZE], qbr_error *error)
{
    const broker_syntax *syntax = url->syntax;
    const char *variable = secure_getenv(syntax->password_variable);
    out[0] = '\0';
    if (variable && strlen(variable) >= BROKER_TEXT_SIZE)
        return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_REFUSED, "$%s is over 255 bytes",
                          syntax->password_variable);
    if (variable && *variable) {
        snprintf(out, BROKER_TEXT_SIZE, "%s", variable);
    } else if (read_password_file(url, out, error) != QBR_OK) {
        error->cause = QBR_CAUSE_REFUSED;
        return error->status;
    }
    if (!out[0] && strcmp(url->user, syntax->default_user) == 0)
        snprintf(out, BROKER_TEXT_SIZE, "%s", syntax->default_user);
    if (out[0])
        return QBR_OK;
    (void)qb_fail_as(error, QBR_FAILED, QBR_CAUSE_REFUSED,
                     "there is no password for the broker's user \"%s\"", url->user);
    qb_error_set_hint(error,
                      "put the password in the address, in $%s, or in ~/%s as a line like "
                      "%suser:password@host:port",
                      syntax->password_variable, syntax->default_passfile,
                      syntax->schemes[url->uses_tls]);
    return QBR_FAILED;
}

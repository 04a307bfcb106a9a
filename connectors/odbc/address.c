#include "odbc/address.h"

#include <errno.h>
#include <limits.h>
#include <odbcinst.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "odbc/attributes.h"
#include "odbc/odbc.h"

enum {
    READ_TIMEOUT_SECONDS = 20
};

static const char *skip_prefix(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : nullptr;
}

static const char *skip_url_scheme(const char *address)
{
    return skip_prefix(address, "mariadb://") ? skip_prefix(address, "mariadb://")
                                              : skip_prefix(address, "mysql://");
}

bool odbc_supports_address(const char *address)
{
    return skip_prefix(address, "odbc:") || skip_prefix(address, "sqlite:") ||
           skip_url_scheme(address);
}

static void add_attribute(odbc_attributes *attributes, const char *key, const char *value)
{
    attributes_add(attributes, qb_span_from_text(key), qb_span_from_text(value), false);
}

static qbr_status add_driver(odbc_attributes *attributes, const char *library, qbr_error *error)
{
    const odbc_driver_traits *traits = odbc_get_driver_traits(library);
    char name[ODBC_NAME_SIZE];
    if (!odbc_find_driver(traits, name)) {
        (void)qb_fail(error, QBR_FAILED, "the ODBC driver for %s is not installed",
                      traits->database);
        qb_error_set_hint(error, "install the package %s", traits->package);
        return QBR_FAILED;
    }
    add_attribute(attributes, "Driver", name);
    return QBR_OK;
}

static qbr_status parse_address_attributes(odbc_attributes *attributes, const char *address,
                                           qbr_error *error)
{
    const char *path = skip_prefix(address, "sqlite:");
    if (path) {
        add_attribute(attributes, "Database", skip_prefix(path, "///") ? path + 2 : path);
        return *path ? add_driver(attributes, "sqlite3odbc", error)
                     : qb_fail(error, QBR_USAGE, "the address needs a path, as in sqlite:shop.db");
    }
    if (!skip_url_scheme(address))
        return attributes_read_string(attributes, skip_prefix(address, "odbc:"), error);
    if (attributes_read_url(attributes, skip_url_scheme(address), error) != QBR_OK)
        return error->status;
    if (attributes_find(attributes, "Port"))
        add_attribute(attributes, "TCPIP",
                      "1"); /* Otherwise "localhost" selects the default socket. */
    return add_driver(attributes, "maodbc", error);
}

/* Makes `attribute->value` an absolute path. A relative path is resolved against the directory of
 * @p base, unless @p base is nullptr. */
static qbr_status resolve_path(odbc_attribute *attribute, const char *base, const char *description,
                               qb_arena *arena, qbr_error *error)
{
    char joined_path[2 * PATH_MAX];
    char real_path[PATH_MAX];
    struct stat info;
    const char *slash = base && attribute->value[0] != '/' ? strrchr(base, '/') : nullptr;
    snprintf(joined_path, sizeof joined_path, "%.*s%s", slash ? (int)(slash - base + 1) : 0,
             slash ? base : "", attribute->value);
    if (!realpath(joined_path, real_path) || stat(real_path, &info) != 0)
        return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND,
                          "cannot open the %s \"%.400s\": %s", description, joined_path,
                          strerror(errno));
    if (!S_ISREG(info.st_mode))
        return qb_fail(error, QBR_FAILED, "the %s \"%.400s\" is not a file", description,
                       joined_path);
    attribute->value = qb_arena_copy_text(arena, real_path);
    return QBR_OK;
}

/* Reads the File DSN here, since the driver manager would resolve a relative name in its own
 * directory and create a missing file. As in the driver manager, the ".dsn" suffix is optional. */
static qbr_status read_file_dsn(odbc_attributes *attributes, const char **path, qbr_error *error)
{
    odbc_attribute *file = attributes_find(attributes, "FILEDSN");
    char path_with_suffix[PATH_MAX];
    qbr_error ignored;
    if (!file)
        return QBR_OK;
    snprintf(path_with_suffix, sizeof path_with_suffix, "%s.dsn", file->value);
    odbc_attribute suffixed_file = {.value = path_with_suffix};
    if (resolve_path(file, nullptr, "File DSN", attributes->arena, error) != QBR_OK) {
        if (resolve_path(&suffixed_file, nullptr, "File DSN", attributes->arena, &ignored) !=
            QBR_OK)
            return error->status;
        file->value = suffixed_file.value;
    }
    return attributes_read_file(attributes, *path = file->value, error);
}

static qbr_status find_driver(odbc_address *out, odbc_attributes *attributes, qbr_error *error)
{
    const char *dsn = attributes_get(attributes, "DSN");
    char value[PATH_MAX] = "";
    if (!dsn && !(out->driver = attributes_get(attributes, "Driver")))
        return qb_fail(error, QBR_USAGE, "an ODBC address needs DSN=, FILEDSN= or Driver=");
    if (dsn) {
        SQLGetPrivateProfileString(dsn, "Driver", "", value, sizeof value, "odbc.ini");
        if (!value[0])
            return qb_fail_as(
                error, QBR_FAILED, QBR_CAUSE_NOT_FOUND,
                "ODBC data source \"%.100s\" is not defined in ~/.odbc.ini or /etc/odbc.ini", dsn);
        out->driver = qb_arena_copy_text(attributes->arena, value);
    }
    out->traits = odbc_get_driver_traits(out->driver);
    if (dsn && out->traits->is_file &&
        SQLGetPrivateProfileString(dsn, "Database", "", value, sizeof value, "odbc.ini") > 0)
        add_attribute(attributes, "Database", value);
    return QBR_OK;
}

static bool is_secret(const odbc_attribute *attribute)
{
    static const char *const substrings[] = {"pwd", "pass", "secret", "token"};
    for (size_t i = 0; i < QB_COUNT(substrings); i++)
        if (strcasestr(attribute->key, substrings[i]))
            return true;
    return strcasestr(attribute->value, "password=") != nullptr;
}

static bool is_one_of(const char *key, const char *first, const char *second)
{
    return strcasecmp(key, first) == 0 || strcasecmp(key, second) == 0;
}

static const char *finish_attribute_string(qb_buffer *text, qb_arena *arena)
{
    text->size -= text->size > 0;
    return qb_arena_take_text(arena, text);
}

static void build_address_strings(odbc_address *out, const odbc_attributes *attributes)
{
    const odbc_attribute *source =
        attributes_find(attributes, attributes_find(attributes, "DSN") ? "DSN" : "Driver");
    odbc_attributes forced = {.arena = attributes->arena};
    qb_buffer connection_string = {0};
    qb_buffer persistent_address = {0};
    qbr_error ignored;
    (void)attributes_read_string(&forced, out->traits->options, &ignored);
    attributes_write_entry(source, &connection_string);
    qb_buffer_add_text(&connection_string, out->traits->options);
    qb_buffer_add_text(&persistent_address, "odbc:");
    for (size_t i = 0; i < attributes->list.count; i++) {
        const odbc_attribute *attribute = &attributes->list.items[i];
        if (!is_one_of(attribute->key, "DSN", "Driver") &&
            !is_one_of(attribute->key, "FILEDSN", "SAVEFILE") &&
            strcasecmp(attribute->key, "Dialect") != 0 && !attributes_find(&forced, attribute->key))
            attributes_write_entry(attribute, &connection_string);
        if (!attribute->from_file && !is_secret(attribute))
            attributes_write_entry(attribute, &persistent_address);
    }
    out->connection_string = finish_attribute_string(&connection_string, attributes->arena);
    out->persistent_address = finish_attribute_string(&persistent_address, attributes->arena);
    attributes->arena->failed |= forced.list.failed || attributes->list.failed;
    QB_VECTOR_FREE(&forced.list);
}

static qbr_status resolve_address(odbc_address *out, odbc_attributes *attributes,
                                  const char *address, qbr_error *error)
{
    const char *file = nullptr;
    if (parse_address_attributes(attributes, address, error) != QBR_OK ||
        read_file_dsn(attributes, &file, error) != QBR_OK)
        return error->status;
    const qbr_status status = find_driver(out, attributes, error);
    if (status != QBR_OK)
        return status;
    odbc_attribute *database =
        out->traits->is_file ? attributes_find(attributes, "Database") : nullptr;
    if (out->traits->is_file && !database)
        return qb_fail(error, QBR_USAGE,
                       "the ODBC address has no Database attribute with the file's path");
    if (database && resolve_path(database, database->from_file ? file : nullptr, "database",
                                 attributes->arena, error) != QBR_OK) {
        qb_error_set_hint(error,
                          "the address needs the path of a file that exists and is writable");
        return error->status;
    }
    if (database && strchr(database->value, ';'))
        return qb_fail(error, QBR_FAILED,
                       "the SQLite driver cannot open \"%.400s\": the path has a semicolon",
                       database->value);
    if (out->traits->password_variable && !attributes_find(attributes, "Password") &&
        !attributes_find(attributes, "DSN"))
        add_attribute(attributes, "PWD", secure_getenv(out->traits->password_variable));
    out->dialect = attributes_get(attributes, "Dialect");
    out->password =
        attributes_get(attributes, attributes_find(attributes, "PWD") ? "PWD" : "Password");
    build_address_strings(out, attributes);
    return attributes->arena->failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status odbc_read_address(odbc_address *out, const char *address, bool with_timeout,
                             qb_arena *arena, qbr_error *error)
{
    odbc_attributes attributes = {.arena = arena};
    *out = (odbc_address){0};
    const qbr_status status = resolve_address(out, &attributes, address, error);
    const char *timeout_option =
        status == QBR_OK && with_timeout && out->traits ? out->traits->timeout_option : nullptr;
    if (timeout_option && !attributes_find(&attributes, timeout_option)) {
        qb_buffer connection_string = {0};
        qb_buffer_printf(&connection_string, "%s;%s=%d;", out->connection_string, timeout_option,
                         READ_TIMEOUT_SECONDS);
        out->connection_string = finish_attribute_string(&connection_string, arena);
    }
    QB_VECTOR_FREE(&attributes.list);
    return arena->failed ? qb_fail_memory(error) : status;
}

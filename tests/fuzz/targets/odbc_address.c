/* An ODBC address on the first line. The rest is the file "f", which can be a File DSN. There is no
 * other file, and the drivers and data sources are fakes. */
#include "fuzz/fuzz.h"
#include "odbc/address.h"
#include "odbc/attributes.h"
#include "odbc/odbc.h"

#include <errno.h>
#include <limits.h>
#include <odbcinst.h>
#include <stdio.h>
#include <stdlib.h>

typeof(realpath) WRAPPER(realpath);
typeof(SQLGetPrivateProfileString) WRAPPER(SQLGetPrivateProfileString);

static const char *dsn_path;

char *WRAPPER(realpath)(const char *path, char *out)
{
    if (!dsn_path || (strcmp(path, "f") != 0 && strcmp(path, dsn_path) != 0)) {
        errno = ENOENT;
        return nullptr;
    }
    snprintf(out, PATH_MAX, "%s", dsn_path);
    return out;
}

int WRAPPER(SQLGetPrivateProfileString)(const char *section, const char *key,
                                        const char *default_value, char *out, int size,
                                        const char *file)
{
    static const char drivers[] = "Lite\0Maria\0";
    static const char *const settings[][4] = {{"odbcinst.ini", "Lite", "Driver", "sqlite3odbc.so"},
                                              {"odbcinst.ini", "Maria", "Driver", "maodbc.so"},
                                              {"odbc.ini", "shop", "Driver", "Lite"},
                                              {"odbc.ini", "shop", "Database", "f"}};
    if (!section) {
        memcpy(out, drivers, sizeof drivers);
        return sizeof drivers;
    }
    const char *value = default_value;
    for (size_t i = 0; i < QB_COUNT(settings); i++)
        if (strcmp(file, settings[i][0]) == 0 && strcmp(section, settings[i][1]) == 0 &&
            strcmp(key, settings[i][2]) == 0)
            value = settings[i][3];
    return snprintf(out, (size_t)size, "%s", value);
}

/* Requires that each attribute value survives a write and a read, and injects no other
 * attribute. */
static void require_round_trip(const char *text, qb_arena *arena)
{
    odbc_attributes first = {.arena = arena};
    odbc_attributes second = {.arena = arena};
    qb_buffer written = {0};
    qbr_error error;
    if (check_result(attributes_read_string(&first, text, &error), &error)) {
        const odbc_attribute *list = first.list.items;
        for (size_t i = 0; i < first.list.count; i++)
            attributes_write_entry(&list[i], &written);
        require(attributes_read_string(&second, qb_buffer_get_text(&written), &error) == QBR_OK);
        require(second.list.count == first.list.count);
        for (size_t i = 0; i < first.list.count; i++)
            require(qb_span_equal_text(qb_span_from_text(attributes_get(&second, list[i].key)),
                                       list[i].value));
    }
    QB_VECTOR_FREE(&first.list);
    QB_VECTOR_FREE(&second.list);
    qb_buffer_free(&written);
}

/* Requires a well-formed connection string, and a persistent address with no password. */
static void require_valid_address(const odbc_address *address, qb_arena *arena)
{
    odbc_attributes connection_attributes = {.arena = arena};
    odbc_attributes persistent_attributes = {.arena = arena};
    qbr_error error;
    require(attributes_read_string(&connection_attributes, address->connection_string, &error) ==
            QBR_OK);
    require(attributes_find(&connection_attributes, "DSN") ||
            attributes_find(&connection_attributes, "Driver"));
    require(!attributes_find(&connection_attributes, "FILEDSN") &&
            !attributes_find(&connection_attributes, "SAVEFILE"));
    qb_span persistent_address = qb_span_from_text(address->persistent_address);
    require(qb_span_equal_text(qb_span_split(&persistent_address, ':'), "odbc"));
    require(attributes_read_string(&persistent_attributes, persistent_address.data, &error) ==
            QBR_OK);
    require(!attributes_find(&persistent_attributes, "PWD") &&
            !attributes_find(&persistent_attributes, "Password"));
    QB_VECTOR_FREE(&connection_attributes.list);
    QB_VECTOR_FREE(&persistent_attributes.list);
}

void fuzz_odbc_address(qb_span input)
{
    qb_arena arena = {0};
    odbc_address address;
    qbr_error error;
    const char *text = consume_line(&input, &arena);
    dsn_path = write_memory_file(input);
    require_round_trip(text, &arena);
    if (odbc_supports_address(text) &&
        check_result(odbc_read_address(&address, text, strlen(text) % 2, &arena, &error), &error))
        require_valid_address(&address, &arena);
    dsn_path = nullptr;
    qb_arena_free(&arena);
}

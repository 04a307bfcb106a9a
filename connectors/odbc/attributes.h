/* The attributes of a connection, from a connection string, a URL or a File DSN. */
#ifndef QB_ODBC_ATTRIBUTES_H
#define QB_ODBC_ATTRIBUTES_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/vector.h"

typedef struct odbc_attribute {
    const char *key;
    const char *value;
    bool from_file;
} odbc_attribute;

/** Set `arena` and zero the other members. The caller frees `list`. */
typedef struct odbc_attributes {
    qb_arena *arena;
    QB_VECTOR(odbc_attribute) list;
} odbc_attributes;

/** Finds the attribute named @p key, ignoring case. Returns nullptr if there is none. */
odbc_attribute *attributes_find(const odbc_attributes *attributes, const char *key);
const char *attributes_get(const odbc_attributes *attributes, const char *key);

/** Adds an attribute unless @p key already exists: ODBC uses the first occurrence. */
void attributes_add(odbc_attributes *attributes, qb_span key, qb_span value, bool from_file);

qbr_status attributes_read_string(odbc_attributes *attributes, const char *text, qbr_error *error);

/** Parses user:password@host:port/database?key=value into attributes for MariaDB's driver. */
qbr_status attributes_read_url(odbc_attributes *attributes, const char *text, qbr_error *error);

qbr_status attributes_read_file(odbc_attributes *attributes, const char *path, qbr_error *error);

/** Appends "key=value;", with the value in braces if necessary. */
void attributes_write_entry(const odbc_attribute *attribute, qb_buffer *out);

#endif

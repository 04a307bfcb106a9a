/* The tables of a document: a job's table, which is the root, and those of --include.
 * docs/documents.md has the format of a document. */
#ifndef QB_SQL_CORE_DOCUMENT_SCHEMA_H
#define QB_SQL_CORE_DOCUMENT_SCHEMA_H

#include "sql/core/foreign_keys.h"

/** Starts the headers of a document's children: "child/FIELD/NAME" for each row of that field, and
 * "child/FIELD/INDEX/NAME" for one. INDEX counts the field's rows in the whole document. */
#define SQL_CHILD_HEADER_PREFIX "child/"

enum {
    SQL_MAX_DOCUMENT_TABLES = 64
};

typedef struct sql_document_table {
    sql_table *table;
    uint64_t version;        /* Of an included table, from sql_table_get_version(). */
    const char *field;       /* Holds its rows in a row of its parent. nullptr for the root. */
    const char *key_columns; /* Those of its foreign key, as the option lists them, or nullptr. */
    sql_foreign_key_list referencing_keys;
} sql_document_table;

/** A foreign key between two tables of a document. The parent is the earlier table. */
typedef struct sql_document_link {
    size_t parent;
    size_t child;
    const sql_foreign_key *key;
    size_t *parent_columns; /* The index of each column of `key`, in either table. */
    size_t *child_columns;
} sql_document_link;

/** Must be zero-initialized. Has no table unless the job has --include. */
typedef struct sql_document_schema {
    qb_arena arena;
    /* The root is the first. As far as possible, a table follows those that it references. */
    QB_VECTOR(sql_document_table) tables;
    QB_VECTOR(sql_document_link) links;
} sql_document_schema;

/** Describes the tables of @p includes, which ends with nullptr. Each element has the form
 * "[FIELD=]TABLE[(COLUMN,...)]". @p root must outlive @p out. Free @p out whatever the result. */
qbr_status sql_describe_document(sql_session *session, sql_table *root, const char *const *includes,
                                 sql_document_schema *out, qbr_error *error);

/** Fails with QBR_CAUSE_OUTDATED if an included table has changed. A transaction calls this after
 * it has used those tables, whose locks then prevent DDL. */
qbr_status sql_check_document_versions(sql_session *session, const sql_document_schema *schema,
                                       qbr_error *error);

/** Fails if the parent of @p link has a column, among @p columns, with the name of the child's
 * field. */
qbr_status sql_check_field_name(const sql_document_schema *schema, const sql_document_link *link,
                                const qb_column *columns, size_t column_count, qbr_error *error);

/** Returns the names of the child's columns of @p link, separated by commas, in @p arena. */
const char *sql_format_link_columns(const sql_document_link *link, qb_arena *arena);

void sql_document_schema_free(sql_document_schema *schema);

#endif

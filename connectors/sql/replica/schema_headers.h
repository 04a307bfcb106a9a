/* The headers in which a sync describes its source. docs/replicas.md has their formats. */
#ifndef QB_SQL_REPLICA_SCHEMA_HEADERS_H
#define QB_SQL_REPLICA_SCHEMA_HEADERS_H

/* Each name is a prefix and then the version of the header's format. */
#define SQL_SCHEMA_HEADER_VERSION "1"
#define SQL_DEFINITION_HEADER_PREFIX "table-definition-v"
#define SQL_DEFINITION_HEADER SQL_DEFINITION_HEADER_PREFIX SQL_SCHEMA_HEADER_VERSION
#define SQL_OTHER_TABLES_HEADER_PREFIX "other-tables-v"
#define SQL_SEQUENCES_HEADER_PREFIX "sequences-v"

#endif

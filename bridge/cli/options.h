/* Every command-line option, in one table that both the parser and --help use. */
#ifndef QB_CLI_OPTIONS_H
#define QB_CLI_OPTIONS_H

#include "base/error.h"
#include "base/vector.h"

typedef enum cli_option {
    OPT_END, /* Ends a list of options. */
    OPT_NODE,
    OPT_JSON,
    OPT_HELP,
    OPT_VERSION,
    OPT_DB,
    OPT_TABLE,
    OPT_FROM,
    OPT_TO,
    OPT_WHERE,
    OPT_ALL,
    OPT_SET,
    OPT_ORDER_BY,
    OPT_COLUMNS,
    OPT_ALLOW_LOSS,
    OPT_DRY_RUN,
    OPT_SUBJECT,
    OPT_ID,
    OPT_MATCH,
    OPT_DELAYED,
    OPT_PURGE,
    OPT_ON_CONFLICT,
    OPT_ROUND,
    OPT_COMMIT,
    OPT_ROLLBACK,
    OPT_BATCH,
    OPT_LIMIT,
    OPT_RETRY_FOR,
    OPT_WAIT,
    OPT_FOLLOW,
    OPT_NUL,
    OPT_LINES,
    OPT_CONTENT_TYPE,
    OPT_CORRELATION_ID,
    OPT_HEADER,
    OPT_PRIORITY,
    OPT_TTL,
    OPT_DELAY,
    OPT_NO_DEAD_LETTER,
    OPT_NON_TRANSACTIONAL,
    OPT_EXPRESS,
    OPT_MAX_BYTES,
    OPT_MAX_MESSAGE_BYTES,
    OPT_FORCE,
    OPT_NEW_ID,
    OPT_FORMAT,
    OPT_XML_ROOT,
    OPT_WORKERS,
    OPT_MAX_ATTEMPTS,
    OPT_BACKOFF,
    OPT_TIMEOUT,
    OPT_GRACE,
    OPT_EVERY,
    OPT_ABOVE,
    OPT_OLDER_THAN,
    OPT_ONCE,
    OPT_ATOMIC,
    OPT_APPLY,
    OPT_FIRE_TRIGGERS,
    OPT_CREATE_TABLES,
    OPT_MAP_TABLE,
    OPT_MAP,
    OPT_REMOVE,
    OPT_RESNAPSHOT,
    OPT_OF_NODE,
    OPT_REACH_WITHIN,
    OPT_PUBLIC,
    OPT_DIRECTORY,
    OPT_NAME,
    OPT_TOKEN_FILE,
    OPT_CA_FILE,
    OPT_ALLOW,
    OPT_QUEUE,
    OPT_LISTEN,
    OPT_TLS_CERT,
    OPT_TLS_KEY,
    OPT_MAX_CONNECTIONS,
    OPT_CONFIG,
    OPT_CHECK,
    OPT_LOG_FORMAT,
    OPT_GROUP,
    OPT_RETAIN,
    OPT_SINCE,
    OPT_UNTIL,
    OPT_CAPTURE,
    OPT_SCHEMA,
    OPT_STATUS,
    OPT_REPLICA,
    OPT_SELECT,
    OPT_PARTITIONS,
    OPT_SYNC_FORMAT,
    OPT_KEEP,
    OPT_AFTER_CRASH,
    OPT_INCLUDE,
    OPT_BODY,
    OPT_HEADERS,
    OPT_EPOCH,
    OPT_IGNORE_UNKNOWN_FIELDS,
    OPT_POST,
    OPT_SECRET_FILE,
    OPT_EMPTY_ROWS,
    OPT_NULL_TEXT,
    OPT_LITERAL,
    OPT_INPUT_FORMAT,
    OPT_DELIMITER,
    OPT_COUNT
} cli_option;

typedef enum cli_type {
    CLI_FLAG,
    CLI_TEXT,
    CLI_LIST,     /* Text. The option is repeatable. */
    CLI_NUMBER,   /* At least 1. */
    CLI_COUNT,    /* At least 0. */
    CLI_SIZE,     /* At least 1, with an optional suffix K, M or G. */
    CLI_DURATION, /* Parsed to milliseconds. */
    CLI_CHOICE    /* Parsed to an index into the '|'-separated choices in `value`. */
} cli_type;

typedef struct cli_option_info {
    const char *name;
    cli_type type;
    const char *value; /* The argument's placeholder in --help. */
    const char *help;
} cli_option_info;

extern const cli_option_info CLI_OPTIONS[OPT_COUNT];

/** An option of one command, with that command's overrides. */
typedef struct cli_option_spec {
    cli_option option;
    bool required;
    cli_option waived_by; /* With this other option, `required` does not apply. */
    bool is_flag;         /* The option takes no argument in this command. */
    bool repeatable;      /* The option is repeatable in this command. */
    bool allows_zero;     /* A size may be 0 in this command. */
    const char *help;     /* Overrides the help text in CLI_OPTIONS. */
} cli_option_spec;

static inline bool cli_takes_value(const cli_option_spec *spec)
{
    return !spec->is_flag && CLI_OPTIONS[spec->option].type != CLI_FLAG;
}

static inline bool cli_is_repeatable(const cli_option_spec *spec)
{
    return spec->repeatable || CLI_OPTIONS[spec->option].type == CLI_LIST;
}

static inline const char *cli_get_option_help(const cli_option_spec *spec)
{
    return spec->help ? spec->help : CLI_OPTIONS[spec->option].help;
}

/** Returns the index of @p word in the '|'-separated @p choices, ignoring case, or -1. */
int cli_find_choice(qb_span word, const char *choices);

typedef struct cli_value {
    const char *text; /* nullptr if the option is not set. */
    int64_t number;
    QB_VECTOR(const char *) list; /* Ends with nullptr. */
} cli_value;

/** Reads one occurrence of an option. */
qbr_status cli_read_value(cli_value *value, const cli_option_spec *spec, const char *text,
                          qbr_error *error);

#endif

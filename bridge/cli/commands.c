#include "cli/cli.h"

/* clang-format off */
#define OPTIONS(...) (const cli_use[]){__VA_ARGS__, {.option = OPT_END}}
#define MAY(name) {.option = OPT_##name}
#define MUST(name) {.option = OPT_##name, .required = true}
#define MAY_AS(name, text) {.option = OPT_##name, .help = (text)}
#define SELECTORS MAY(ID), MAY(SUBJECT), MAY(MATCH)
#define JOB MAY(FOLLOW), MAY(LIMIT), MAY(BATCH), MAY(COMMIT), MAY(RETRY_FOR), MAY(DRY_RUN)
#define ALSO_DB MAY_AS(DB, "also search this database, and use its password")

static const cli_use NONE[] = {{.option = OPT_END}};

const cli_use CLI_COMMON_OPTIONS[] = {MAY(NODE), MAY(JSON), MAY(HELP), MAY(VERSION), {.option = OPT_END}};

const cli_command CLI_COMMANDS[] = {
    {"offer", "", 0, 0, "move rows from a table to a queue",
     "offer --db postgresql:///shop --table checklist --where wanted --to offered",
     OPTIONS(MUST(DB), MUST(TABLE), MUST(TO), MAY(WHERE), MAY(ALL), MAY(SET), MAY(ORDER_BY),
             MAY(COLUMNS), MAY_AS(SUBJECT, "such as toys.{kind} (default: the table's name)"),
             MAY(FORMAT), MAY(XML_ROOT), MAY(ALLOW_LOSS), MAY(ATOMIC), JOB),
     NEEDS_NODE, cli_offer},
    {"take", "", 0, 0, "move messages from a queue to a table",
     "take --from offered --match 'description=Pea*' --db postgresql:///home --table checklist",
     OPTIONS(MUST(FROM), MUST(DB), MAY_AS(TABLE, "the table; --apply can go by each change's source"),
             MAY(ON_CONFLICT), MAY(APPLY), SELECTORS, MAY(ATOMIC), JOB),
     NEEDS_NODE, cli_take},
    {"sync", "", 0, 0, "send a table's rows to a queue, and then each of its changes",
     "sync --db postgresql:///shop --table checklist --to changes --follow",
     OPTIONS(MUST(DB), {.option = OPT_TABLE, .required = true, .many = true, .help = "a table (repeatable)"},
             MUST(TO), MAY_AS(SUBJECT, "such as toys.{kind} (default: the table's name)"),
             MAY(RESNAPSHOT), MAY(REMOVE), MAY(OF_NODE),
             MAY_AS(ALLOW_LOSS, "accept changes that fire no trigger; with --remove, drop what waits"),
             MAY(FOLLOW), MAY(LIMIT), MAY(BATCH), MAY(COMMIT), MAY(RETRY_FOR),
             MAY_AS(DRY_RUN, "print the SQL of the triggers and the log, and change nothing")),
     NEEDS_NODE, cli_sync},
    {"move", "", 0, 0, "move messages from one queue to another",
     "move --from offered --to toys --subject 'toys.>'",
     OPTIONS(MUST(FROM), MUST(TO), SELECTORS, MAY(ATOMIC), JOB),
     NEEDS_NODE, cli_move},
    {"send", "QUEUE [BODY]", 1, 2, "send a message, from standard input if there is no BODY",
     "send offered '{\"description\": \"Tin robot\"}'",
     OPTIONS(MAY(LINES), MAY_AS(SUBJECT, "its subject, such as toys.robots"), MAY(PRIORITY),
             MAY(TTL), MAY(DELAY), MAY(CONTENT_TYPE), MAY(CORRELATION_ID), MAY(HEADER),
             MAY(NO_DEAD_LETTER)),
     NEEDS_QUEUE, cli_send},
    {"receive", "QUEUE", 1, 1, "print a message, and then remove it from its queue",
     "receive offered --wait 2s",
     OPTIONS(MAY(WAIT), MAY_AS(ALL, "receive every message"), MAY(LIMIT), MAY(FOLLOW), SELECTORS,
             MAY(BATCH), MAY(NUL)),
     NEEDS_NODE, cli_receive},
    {"peek", "QUEUE", 1, 1, "print messages, and leave them in their queue",
     "peek dead-xact --json --limit 10",
     OPTIONS(MAY(LIMIT), SELECTORS, MAY(NUL)),
     NEEDS_QUEUE, cli_peek},
    {"process", "QUEUE -- PROGRAM [ARGUMENT]...", 2, SIZE_MAX,
     "run a program for each message: exit 0 commits, 75 retries, 65 rejects",
     "process outbox --workers 4 --follow -- ./send-mail --quiet",
     OPTIONS(MAY(WORKERS), MAY(LIMIT), MAY(FOLLOW), MAY(WAIT), MAY(EVERY), MAY(MAX_ATTEMPTS),
             MAY(BACKOFF), MAY(TIMEOUT), MAY(GRACE), SELECTORS),
     NEEDS_NODE, cli_process},
    {"watch", "QUEUE [-- PROGRAM [ARGUMENT]...]", 1, SIZE_MAX,
     "print a line, or run a program, when a queue gets deep or old",
     "watch dead-xact --above 0 -- logger 'qbridge has dead letters'",
     OPTIONS(MAY(ABOVE), MAY(OLDER_THAN), MAY_AS(EVERY, "look this often, not at each change"),
             MAY(ONCE), MAY(TIMEOUT), MAY(GRACE)),
     NEEDS_NODE, cli_watch},

    {"queue create", "QUEUE", 1, 1, "make a queue, and the node if there is none",
     "queue create offered",
     OPTIONS(MAY(NON_TRANSACTIONAL), MAY(EXPRESS), MAY(MAX_BYTES), MAY(MAX_MESSAGE_BYTES)),
     NEEDS_NOTHING, cli_queue_create},
    {"queue list", "", 0, 0, "list the queues and their depths",
     "queue list", NONE, NEEDS_NODE, cli_queue_list},
    {"queue show", "QUEUE", 1, 1, "show a queue's depth and settings",
     "queue show offered --json", NONE, NEEDS_QUEUE, cli_queue_show},
    {"queue purge", "QUEUE", 1, 1, "destroy a queue's messages",
     "queue purge dead-xact", NONE, NEEDS_QUEUE, cli_queue_purge},
    {"queue delete", "QUEUE", 1, 1, "delete an empty queue",
     "queue delete offered", OPTIONS(MAY(FORCE)), NEEDS_QUEUE, cli_queue_delete},
    {"queue requeue", "[QUEUE]", 0, 1,
     "send dead letters back: those in QUEUE, or those that came from it",
     "queue requeue dead-xact",
     OPTIONS(MAY_AS(TO, "send them here rather than to their origins"), SELECTORS, MAY(LIMIT),
             MAY(DRY_RUN)),
     NEEDS_NODE, cli_requeue},

    {"tx list", "", 0, 0, "list the transactions that are not settled",
     "tx list", OPTIONS(ALSO_DB), NEEDS_NODE, cli_tx_list},
    {"tx recover", "", 0, 0, "settle what a crash left, now rather than with the next job",
     "tx recover --db postgresql:///shop", OPTIONS(ALSO_DB), NEEDS_NODE, cli_tx_recover},
    {"tx resolve", "ID", 1, 1, "settle by hand a transaction that is in doubt",
     "tx resolve qb1.5f0c6a1e9b7d4c21a3e8f4b2d6c09e17.0b3f9d2c71e4a865.2a --rollback",
     OPTIONS({.option = OPT_COMMIT, .flag = true, .help = "commit the transaction"}, MAY(ROLLBACK),
             MAY_AS(FORCE, "even against its decision, or with a database out of reach"), ALSO_DB),
     NEEDS_NODE, cli_tx_resolve},

    {"node init", "", 0, 0, "make a node, if there is none",
     "node init --node /var/lib/qbridge", NONE, NEEDS_NOTHING, cli_node_init},
    {"node show", "", 0, 0, "show the node's directory, id and size",
     "node show", NONE, NEEDS_NODE, cli_node_show},
    {"node adopt", "", 0, 0, "accept a node that was copied, restored or moved",
     "node adopt --node /srv/restored", OPTIONS(MAY(NEW_ID)), NEEDS_NODE, cli_node_adopt},
    {"doctor", "", 0, 0, "check the node, the drivers, and perhaps a database and a table",
     "doctor --db sqlite:shop.db --table checklist", OPTIONS(MAY(DB), MAY(TABLE)),
     NEEDS_NOTHING, cli_doctor},
    {0},
};
/* clang-format on */

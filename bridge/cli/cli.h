/* The qbridge command: a client of the public API. */
#ifndef QB_CLI_CLI_H
#define QB_CLI_CLI_H

#include <limits.h>
#include <qbridge.h>

#include "cli/options.h"

typedef enum cli_exit_code {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_NO_RESULTS = 3,
    EXIT_UNKNOWN = 4,
    EXIT_SOME_REJECTED = 5,
    EXIT_STOPPED = 128 /* Only for a supervised job: its scheduled run is still due. */
} cli_exit_code;

typedef struct cli_command cli_command;

/** The state of one invocation of a command. */
typedef struct cli_context {
    const cli_command *command;
    const char *group; /* The first word of a two-word command. */
    cli_value values[OPT_COUNT];
    const char *const *arguments; /* Ends with nullptr. */
    size_t argument_count;
    QB_VECTOR(const char *) positional_arguments;
    char *database; /* A copy, since the password is wiped from the command line. */
    char *replica;  /* Likewise. */
    qbr_node *node;
    qbr_queue *queue;
    const char *job_name;    /* Of a supervised job, or nullptr. */
    char run_id[37];         /* The id of an atomic offer. */
    cli_exit_code exit_code; /* The exit code, if the command does not fail. */
    bool is_supervised;      /* Runs under "serve", and prints nothing when there is no work. */
    bool check_only;         /* The supervised job is only validated, not run. */
} cli_context;

/** What is opened before a command runs. */
typedef enum cli_prerequisite {
    NEEDS_NOTHING,
    NEEDS_NODE,
    NEEDS_QUEUE /* The node, and the queue that the first argument names. */
} cli_prerequisite;

struct cli_command {
    const char *name; /* One word, or two. */
    const char *arguments;
    size_t min_arguments, max_arguments;
    const char *summary;
    const char *example;
    const cli_option_spec *options; /* Ends with OPT_END. */
    cli_prerequisite prerequisite;
    qbr_status (*run)(cli_context *cli, qbr_error *error);
};

/** Ends with a zeroed command. */
extern const cli_command CLI_COMMANDS[];
extern const cli_option_spec CLI_COMMON_OPTIONS[];

qbr_status cli_parse_arguments(cli_context *cli, int argc, char **argv, qbr_error *error);
void cli_free(cli_context *cli);

/** Adds a hint to @p error, if one applies and @p error has none yet. */
void cli_add_hint(const cli_context *cli, qbr_error *error);

/** Prints the help for @p command, or else for the commands in @p group, or else for all
 * commands. */
void cli_print_help(const cli_command *command, const char *group);

qbr_status cli_open_node(cli_context *cli, qbr_node_mode mode, qbr_error *error);

/** Leaves `cli->node` nullptr if --node is not given and the default node does not exist. */
qbr_status cli_open_optional_node(cli_context *cli, qbr_error *error);

static inline bool cli_has_option(const cli_context *cli, cli_option option)
{
    return cli->values[option].text != nullptr;
}

static inline const char *cli_get_text(const cli_context *cli, cli_option option)
{
    return cli->values[option].text;
}

/** Returns 0 if @p option is not set. */
static inline int64_t cli_get_number(const cli_context *cli, cli_option option)
{
    return cli->values[option].number;
}

/** Like cli_get_number(), clamped to INT_MAX. */
static inline int cli_get_int(const cli_context *cli, cli_option option)
{
    return (int)qb_min((size_t)cli_get_number(cli, option), INT_MAX);
}

static inline int64_t cli_get_number_or(const cli_context *cli, cli_option option,
                                        int64_t default_value)
{
    return cli_has_option(cli, option) ? cli_get_number(cli, option) : default_value;
}

/** Returns a nullptr-terminated array, or nullptr if @p option is not set. */
static inline const char *const *cli_get_list(const cli_context *cli, cli_option option)
{
    return cli->values[option].list.items;
}

/** Fails if both @p first and @p second are set. */
qbr_status cli_check_exclusive(const cli_context *cli, cli_option first, cli_option second,
                               qbr_error *error);

/** Fails if the duration @p option is set to 0. */
qbr_status cli_check_nonzero(const cli_context *cli, cli_option option, qbr_error *error);

/** Fails only if `cli->queue` is a broker's queue that can discard messages. The forwarder handles
 * any other failure of the check, since the messages can wait in the outgoing queue. */
qbr_status cli_check_retention(const cli_context *cli, qbr_error *error);

qbr_selector cli_get_selector(const cli_context *cli);

/** Runs a move, with the options that all jobs share, until completion or a stop signal. */
qbr_status cli_run_move(cli_context *cli, qbr_move_options *options, qbr_progress *out,
                        qbr_error *error);

qbr_status cli_handle_offer(cli_context *cli, qbr_error *error);
qbr_status cli_handle_take(cli_context *cli, qbr_error *error);
qbr_status cli_handle_sync(cli_context *cli, qbr_error *error);
qbr_status cli_handle_sync_status(cli_context *cli, qbr_error *error);
qbr_status cli_handle_verify(cli_context *cli, qbr_error *error);
qbr_status cli_handle_move(cli_context *cli, qbr_error *error);
qbr_status cli_handle_requeue(cli_context *cli, qbr_error *error);
qbr_status cli_handle_send(cli_context *cli, qbr_error *error);
qbr_status cli_handle_receive(cli_context *cli, qbr_error *error);
qbr_status cli_handle_peek(cli_context *cli, qbr_error *error);
qbr_status cli_handle_process(cli_context *cli, qbr_error *error);
qbr_status cli_handle_watch(cli_context *cli, qbr_error *error);
qbr_status cli_handle_queue_create(cli_context *cli, qbr_error *error);
qbr_status cli_handle_queue_list(cli_context *cli, qbr_error *error);
qbr_status cli_handle_queue_show(cli_context *cli, qbr_error *error);
qbr_status cli_handle_queue_purge(cli_context *cli, qbr_error *error);
qbr_status cli_handle_queue_delete(cli_context *cli, qbr_error *error);
qbr_status cli_handle_queue_set(cli_context *cli, qbr_error *error);
qbr_status cli_handle_topic_create(cli_context *cli, qbr_error *error);
qbr_status cli_handle_topic_subscribe(cli_context *cli, qbr_error *error);
qbr_status cli_handle_topic_unsubscribe(cli_context *cli, qbr_error *error);
qbr_status cli_handle_topic_list(cli_context *cli, qbr_error *error);
qbr_status cli_handle_topic_delete(cli_context *cli, qbr_error *error);
qbr_status cli_handle_replay(cli_context *cli, qbr_error *error);
qbr_status cli_handle_trace(cli_context *cli, qbr_error *error);
qbr_status cli_handle_tx_list(cli_context *cli, qbr_error *error);
qbr_status cli_handle_tx_recover(cli_context *cli, qbr_error *error);
qbr_status cli_handle_tx_resolve(cli_context *cli, qbr_error *error);
qbr_status cli_handle_doctor(cli_context *cli, qbr_error *error);
qbr_status cli_handle_node_init(cli_context *cli, qbr_error *error);
qbr_status cli_handle_node_show(cli_context *cli, qbr_error *error);
qbr_status cli_handle_node_adopt(cli_context *cli, qbr_error *error);
qbr_status cli_handle_node_check(cli_context *cli, qbr_error *error);
qbr_status cli_handle_node_backup(cli_context *cli, qbr_error *error);
qbr_status cli_handle_node_quarantine(cli_context *cli, qbr_error *error);
qbr_status cli_handle_node_salvage(cli_context *cli, qbr_error *error);
qbr_status cli_handle_generate(cli_context *cli, qbr_error *error);
qbr_status cli_handle_forward(cli_context *cli, qbr_error *error);
qbr_status cli_handle_serve(cli_context *cli, qbr_error *error);
qbr_status cli_handle_queue_locate(cli_context *cli, qbr_error *error);
qbr_status cli_handle_peer_add(cli_context *cli, qbr_error *error);
qbr_status cli_handle_peer_list(cli_context *cli, qbr_error *error);
qbr_status cli_handle_peer_remove(cli_context *cli, qbr_error *error);
qbr_status cli_handle_token_create(cli_context *cli, qbr_error *error);
qbr_status cli_handle_token_list(cli_context *cli, qbr_error *error);
qbr_status cli_handle_token_revoke(cli_context *cli, qbr_error *error);

#endif

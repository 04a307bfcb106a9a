#include "base/arena.h"
#include "cli/cli.h"

#include <getopt.h>
#include <stdlib.h>

enum {
    GETOPT_POSITIONAL = 1,    /* What getopt returns for an argument that is not an option. */
    GETOPT_FIRST_OPTION = 256 /* What getopt returns for CLI_OPTIONS[0]. */
};

static bool starts_with_word(const char *name, const char *word)
{
    return strncmp(name, word, strlen(word)) == 0 && name[strlen(word)] == ' ';
}

/* Returns the next word of the command's name. Only common options can precede the name. */
static const char *read_command_word(char **argv, int *argument_index)
{
    for (; argv[*argument_index]; ++*argument_index) {
        if (argv[*argument_index][0] != '-')
            return argv[(*argument_index)++];
        *argument_index += (strcmp(argv[*argument_index], "--node") == 0 ||
                            strcmp(argv[*argument_index], "--log-format") == 0) &&
                           argv[*argument_index + 1];
    }
    return nullptr;
}

/* Returns the word count of the command's name. May set @p group even if no command matches. */
static size_t find_command(cli_context *cli, char **argv, const char **group, bool *help_requested)
{
    int argument_index = 1;
    const char *first = read_command_word(argv, &argument_index);
    if (first && (*help_requested = strcmp(first, "help") == 0))
        first = read_command_word(argv, &argument_index);
    const char *second = read_command_word(argv, &argument_index);
    for (const cli_command *command = CLI_COMMANDS; first && command->name; command++) {
        const bool grouped = starts_with_word(command->name, first);
        if (grouped)
            *group = first;
        if (grouped ? second && strcmp(command->name + strlen(first) + 1, second) == 0
                    : strcmp(command->name, first) == 0) {
            cli->command = command;
            return 1U + grouped + *help_requested;
        }
    }
    return (size_t)*help_requested + (*group != nullptr);
}

static size_t add_options(struct option *table, const cli_option_spec **specs, size_t count,
                          const cli_option_spec *spec)
{
    for (; spec->option != OPT_END; spec++) {
        specs[spec->option] = spec;
        table[count++] = (struct option){CLI_OPTIONS[spec->option].name,
                                         cli_takes_value(spec) ? required_argument : no_argument,
                                         nullptr, GETOPT_FIRST_OPTION + (int)spec->option};
    }
    return count;
}

/* Copies the address and masks the original in argv, because other users can read a process's
 * command line. */
static qbr_status mask_database_address(cli_context *cli, cli_option option, char *text,
                                        qbr_error *error)
{
    char **copy = option == OPT_REPLICA ? &cli->replica : &cli->database;
    if (!(*copy = strdup(text)))
        return qb_fail_memory(error);
    cli->values[option].text = *copy;
    char *scheme_end = strchr(text, ':');
    if (scheme_end && strpbrk(scheme_end + 1, ":="))
        memset(scheme_end + 1, '*', strlen(scheme_end + 1));
    return QBR_OK;
}

/* Returns nullptr if out of memory. The copy is never freed. */
static char *copy_argument(const char *argument)
{
    static qb_arena copies;
    char *copy = qb_arena_alloc(&copies, strlen(argument) + 1);
    return copy ? memcpy(copy, argument, strlen(argument) + 1) : nullptr;
}

/* Like mask_database_address(). The login, the path and the query can each have a token. */
static qbr_status mask_webhook_url(cli_context *cli, char *text, qbr_error *error)
{
    if (!(cli->values[OPT_POST].text = copy_argument(text)))
        return qb_fail_memory(error);
    memset(text, '*', strlen(text));
    return QBR_OK;
}

/* Like mask_database_address(), for a broker address in any argument. */
static qbr_status mask_broker_addresses(char **argv, qbr_error *error)
{
    for (; *argv; argv++) {
        char *argument = *argv;
        const char *address = qbr_address_find_broker(argument);
        const char *login = address ? strchr(address, '/') + 2 : "";
        const char *end = strrchr(login, '@');
        if (!end || !memchr(login, ':', (size_t)(end - login)))
            continue;
        char *copy = copy_argument(argument);
        if (!copy)
            return qb_fail_memory(error);
        *argv = copy;
        memset(argument + (login - argument), '*', strlen(login));
    }
    return QBR_OK;
}

static qbr_status fail_invalid_option(const cli_context *cli, int getopt_result,
                                      const char *argument, qbr_error *error)
{
    const int length = (int)strcspn(argument, "=");
    if (getopt_result == ':')
        return qb_fail(error, QBR_USAGE, "%.*s needs a value", length, argument);
    if (optopt >= GETOPT_FIRST_OPTION)
        return qb_fail(error, QBR_USAGE, "%.*s takes no value", length, argument);
    if (optopt != 0)
        return qb_fail(error, QBR_USAGE, "unknown option -%c", optopt);
    return qb_fail(error, QBR_USAGE, "%s has no option %.*s",
                   cli->command ? cli->command->name : "qbridge", length, argument);
}

static qbr_status read_arguments(cli_context *cli, int argc, char **argv, qbr_error *error)
{
    struct option table[OPT_COUNT + 1] = {0};
    const cli_option_spec *specs[OPT_COUNT] = {0};
    const size_t common_count = add_options(table, specs, 0, CLI_COMMON_OPTIONS);
    if (cli->command)
        add_options(table, specs, common_count, cli->command->options);
    opterr = 0;
    for (int getopt_result;
         (getopt_result =
              getopt_long(argc, argv, specs[OPT_NUL] ? "-:h0" : "-:h", table, nullptr)) != -1;) {
        const int option = getopt_result == 'h'   ? OPT_HELP
                           : getopt_result == '0' ? OPT_NUL
                                                  : getopt_result - GETOPT_FIRST_OPTION;
        if (getopt_result == GETOPT_POSITIONAL)
            QB_VECTOR_ADD(&cli->positional_arguments, optarg);
        else if (option < 0)
            return fail_invalid_option(cli, getopt_result, argv[optind - 1], error);
        else if (cli_read_value(&cli->values[option], specs[option], optarg, error) != QBR_OK ||
                 (option == OPT_POST && mask_webhook_url(cli, optarg, error) != QBR_OK) ||
                 ((option == OPT_DB || option == OPT_REPLICA || option == OPT_DIRECTORY) &&
                  mask_database_address(cli, (cli_option)option, optarg, error) != QBR_OK))
            return error->status;
    }
    QB_VECTOR_ADD_ALL(&cli->positional_arguments, argv + optind, (size_t)(argc - optind + 1));
    return cli->positional_arguments.failed ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status check_required_arguments(const cli_context *cli, qbr_error *error)
{
    const cli_command *command = cli->command;
    for (const cli_option_spec *spec = command->options; spec->option != OPT_END; spec++)
        if (spec->required && !cli_has_option(cli, spec->option) &&
            !cli_has_option(cli, spec->waived_by))
            return qb_fail(error, QBR_USAGE, "%s needs --%s", command->name,
                           CLI_OPTIONS[spec->option].name);
    if (cli->argument_count < command->min_arguments)
        return qb_fail(error, QBR_USAGE, "%s needs %s", command->name, command->arguments);
    if (cli->argument_count > command->max_arguments)
        return qb_fail(error, QBR_USAGE,
                       "%s has too many arguments: %zu, expected at most %zu; is a quote missing?",
                       command->name, cli->argument_count, command->max_arguments);
    return QBR_OK;
}

static qbr_status fail_no_command(const char *group, const char *word, qbr_error *error)
{
    if (word)
        return qb_fail(error, QBR_USAGE, "unknown command \"%s%s%.*s\"", group ? group : "",
                       group ? " " : "", (int)strcspn(word, ":="), word);
    return qb_fail(error, QBR_USAGE, "%s needs a command", group ? group : "qbridge");
}

qbr_status cli_parse_arguments(cli_context *cli, int argc, char **argv, qbr_error *error)
{
    bool help_requested = false;
    if (mask_broker_addresses(argv, error) != QBR_OK)
        return error->status;
    const size_t name_word_count = find_command(cli, argv, &cli->group, &help_requested);
    qbr_status status = read_arguments(cli, argc, argv, error);
    const size_t positional_count = cli->positional_arguments.count - (status == QBR_OK);
    const char *const *remaining = positional_count > name_word_count
                                       ? cli->positional_arguments.items + name_word_count
                                       : nullptr;
    if (!cli->command && remaining)
        return fail_no_command(cli->group, remaining[0], error);
    if (help_requested)
        cli->values[OPT_HELP].text = "";
    if (status != QBR_OK || cli_has_option(cli, OPT_HELP) || cli_has_option(cli, OPT_VERSION))
        return status;
    if (!cli->command)
        return fail_no_command(cli->group, nullptr, error);
    cli->arguments = cli->positional_arguments.items + name_word_count;
    cli->argument_count = positional_count - name_word_count;
    return check_required_arguments(cli, error);
}

qbr_status cli_check_exclusive(const cli_context *cli, cli_option first, cli_option second,
                               qbr_error *error)
{
    if (cli_has_option(cli, first) && cli_has_option(cli, second))
        return qb_fail(error, QBR_USAGE, "--%s and --%s cannot be used together",
                       CLI_OPTIONS[first].name, CLI_OPTIONS[second].name);
    return QBR_OK;
}

qbr_status cli_check_nonzero(const cli_context *cli, cli_option option, qbr_error *error)
{
    if (cli_has_option(cli, option) && cli_get_number(cli, option) == 0)
        return qb_fail(error, QBR_USAGE, "--%s needs a duration above 0", CLI_OPTIONS[option].name);
    return QBR_OK;
}

qbr_selector cli_get_selector(const cli_context *cli)
{
    return (qbr_selector){.size = sizeof(qbr_selector),
                          .ids = cli_get_list(cli, OPT_ID),
                          .subject = cli_get_text(cli, OPT_SUBJECT),
                          .fields = cli_get_list(cli, OPT_MATCH),
                          .delayed = cli_has_option(cli, OPT_DELAYED)};
}

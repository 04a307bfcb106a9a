#include "cli/cli.h"

#include <limits.h>
#include <stdio.h>

enum {
    HELP_COLUMN = 28
};

static int print_option(const cli_option_spec *spec)
{
    const cli_option_info *info = &CLI_OPTIONS[spec->option];
    const bool is_flag = !cli_takes_value(spec);
    return printf(" --%s%s%s", info->name, is_flag ? "" : " ", is_flag ? "" : info->value);
}

static void print_options(const cli_option_spec *spec)
{
    for (; spec->option != OPT_END; spec++) {
        int width = printf(" ") + print_option(spec);
        if (width >= HELP_COLUMN - 1)
            width = printf("\n") - 1;
        printf("%*s%s\n", HELP_COLUMN - width, "", cli_get_option_help(spec));
    }
}

static void print_command(const cli_command *command)
{
    /* A program and its arguments come after the options. */
    const char *program = strstr(command->arguments, " [-- ") ? strstr(command->arguments, " [-- ")
                                                              : strstr(command->arguments, " -- ");
    printf("qbridge %s: %s\n\nUsage:\n  qbridge %s%s%.*s", command->name, command->summary,
           command->name, *command->arguments ? " " : "",
           program ? (int)(program - command->arguments) : INT_MAX, command->arguments);
    for (const cli_option_spec *spec = command->options; spec->option != OPT_END; spec++)
        if (spec->required)
            print_option(spec);
    printf(" [OPTION]...%s\n\nOptions:\n", program ? program : "");
    print_options(command->options);
    print_options(CLI_COMMON_OPTIONS);
    printf("\nExample:\n  qbridge %s\n", command->example);
}

static void print_broker(void *context, const qbr_broker_info *broker)
{
    (void)context;
    printf("  %-*s a queue on %s\n", HELP_COLUMN - 3, broker->address_example, broker->product);
}

static void print_queue_addresses(void)
{
    printf("\nQueue addresses:\n  %-*s a queue of this node\n  %-*s a queue on a peer\n",
           HELP_COLUMN - 3, "NAME", HELP_COLUMN - 3, "PEER/NAME");
    qbr_broker_list(print_broker, nullptr);
}

void cli_print_help(const cli_command *command, const char *group)
{
    const cli_command *first = nullptr;
    if (command) {
        print_command(command);
        return;
    }
    printf("qbridge moves items between SQL tables and transactional queues, so that each is in\n"
           "exactly one table or queue after any crash.\n\nUsage:\n  qbridge COMMAND [OPTION]...\n"
           "  qbridge COMMAND --help\n\nCommands:\n");
    for (command = CLI_COMMANDS; command->name; command++) {
        if (group && strncmp(command->name, group, strlen(group)) != 0)
            continue;
        printf("  %-19s%s\n", command->name, command->summary);
        first = first ? first : command;
    }
    printf("\nOptions of every command:\n");
    print_options(CLI_COMMON_OPTIONS);
    print_queue_addresses();
    printf("\nExit codes:\n"
           "  0 done    1 failed    2 usage error    3 nothing to receive or locate\n"
           "  4 a commit's outcome is unknown    5 some items were dead-lettered or left behind\n"
           "\nExample:\n  qbridge %s\n",
           first ? first->example : "");
}

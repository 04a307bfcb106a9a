/* The manual page and the completion scripts, from the tables of commands and options. */
#include "cli/cli.h"

#include <stdio.h>

/* Prints @p text with @p escape before each of the @p special characters. */
static void print_escaped(const char *text, const char *special, const char *escape)
{
    for (; *text; text++)
        printf("%s%c", strchr(special, *text) ? escape : "", *text);
}

static void print_roff(const char *prefix, const char *text, const char *suffix)
{
    printf("%s\\&", prefix);
    for (; *text; text++)
        printf(*text == '\\'   ? "\\e%.0s"
               : *text == '\'' ? "\\(aq%.0s"
               : *text == '-'  ? "\\%.1s"
                               : "%.1s",
               text);
    fputs(suffix, stdout);
}

static void print_man_options(const cli_option_spec *spec)
{
    for (; spec->option != OPT_END; spec++) {
        print_roff(".TP\n\\fB\\-\\-", CLI_OPTIONS[spec->option].name, "\\fR");
        print_roff(" \\fI", cli_takes_value(spec) ? CLI_OPTIONS[spec->option].value : "", "\\fR\n");
        print_roff("", cli_get_option_help(spec), spec->required ? " (required)\n" : "\n");
    }
}

static void print_man_password_variable(void *context, const qbr_broker_info *broker)
{
    (void)context;
    if (!broker->password_variable)
        return;
    print_roff(".TP\n.B ", broker->password_variable, "\n");
    print_roff("The password for ", broker->product, ", unless the address has one.\n");
}

static void print_man(void)
{
    printf(".TH QBRIDGE 1 \"\" \"qbridge %s\"\n.SH NAME\n"
           "qbridge \\- move items between SQL tables and transactional queues\n"
           ".SH SYNOPSIS\n.B qbridge\n.I COMMAND\n.RI [ OPTION ]...\n.SH DESCRIPTION\n"
           "Each item is in exactly one table or queue after any crash.\n"
           "The queues are in a directory called a node, which any number of commands can use "
           "concurrently.\n"
           "A queue on a peer is written\n.IR PEER / QUEUE .\n"
           ".SH OPTIONS OF EVERY COMMAND\n",
           qbr_version());
    print_man_options(CLI_COMMON_OPTIONS);
    printf(".SH COMMANDS\n");
    for (const cli_command *command = CLI_COMMANDS; command->name; command++) {
        print_roff(".SS ", command->name, " ");
        print_roff("", command->arguments, "\n");
        print_roff("", command->summary, "\n");
        print_man_options(command->options);
        print_roff(".PP\nExample:\n.RS\n.na\n.nh\nqbridge ", command->example, "\n.hy\n.ad\n.RE\n");
    }
    printf(
        ".SH EXIT STATUS\nThe first that applies:\n.TP\n2\nusage error\n.TP\n4\na commit's "
        "outcome is unknown\n"
        ".TP\n1\nfailed\n.TP\n5\ndone, but some items were dead\\-lettered or left behind\n"
        ".TP\n3\nnothing to receive or locate\n.TP\n0\ndone\n"
        ".SH ENVIRONMENT\n.TP\n.B QBRIDGE_NODE\nThe node, unless\n.B \\-\\-node\nis specified.\n");
    qbr_broker_list(print_man_password_variable, nullptr);
    printf(".SH SEE ALSO\nThe manual, in\n.I share/doc/qbridge\nunder the prefix where qbridge is "
           "installed.\n");
}

/* Prints a shell case branch for each command, which sets the command's completions. */
static void print_cases(void (*print_options)(const cli_option_spec *spec))
{
    for (const cli_command *command = CLI_COMMANDS; command->name; command++) {
        printf("    '%s '*)\n        queue=%s flags=(", command->name,
               strstr(command->arguments, "QUEUE") ? "yes" : "");
        print_options(command->options);
        print_options(CLI_COMMON_OPTIONS);
        printf(") ;;\n");
    }
}

static void print_choices(const char *prefix, const cli_option_info *info, const char *suffix)
{
    fputs(prefix, stdout);
    for (const char *cursor = info->value; *cursor; cursor++)
        putchar(*cursor == '|' ? ' ' : *cursor);
    fputs(suffix, stdout);
}

static void print_bash_options(const cli_option_spec *spec)
{
    for (; spec->option != OPT_END; spec++)
        printf(" --%s", CLI_OPTIONS[spec->option].name);
}

/* Prints a case branch for each option that has choices. The pattern includes @p command_name,
 * which is empty for the common options, since two commands may have different options of one name.
 */
static void print_bash_choices(const char *command_name, const cli_option_spec *spec)
{
    for (; spec->option != OPT_END; spec++) {
        const cli_option_info *info = &CLI_OPTIONS[spec->option];
        if (info->type != CLI_CHOICE || !cli_takes_value(spec))
            continue;
        printf("    *'%s '*--%s) queue='' ", command_name, info->name);
        print_choices("offer='", info, "' ;;\n");
    }
}

#define LIST_QUEUES "qbridge queue list --json 2>/dev/null | cut -d '\"' -f 4"

static void print_bash(void)
{
    printf(
        "_qbridge() {\n    local word=${COMP_WORDS[COMP_CWORD]} queue flags=() offer commands=(");
    for (const cli_command *command = CLI_COMMANDS; command->name; command++)
        printf(" '%s'", command->name);
    printf(")\n    case \"${COMP_WORDS[*]:1:COMP_CWORD-1} \" in\n");
    print_cases(print_bash_options);
    printf(
        "    ' ') offer=$(printf '%%s\\n' \"${commands[@]%%%% *}\" | uniq) ;;\n"
        "    *) offer=$(printf '%%s\\n' \"${commands[@]}\" | sed -n \"s/^${COMP_WORDS[1]//[^a-z]/} "
        "//p\") ;;\n"
        "    esac\n    case ${COMP_WORDS[COMP_CWORD - 1]} in\n    --from | --to) queue=yes ;;\n");
    for (const cli_option_info *info = &CLI_OPTIONS[OPT_END + 1]; info < &CLI_OPTIONS[OPT_COUNT];
         info++) {
        if (info->type != CLI_FLAG && info->type != CLI_CHOICE && strcmp(info->value, "QUEUE") != 0)
            printf("    --%s) queue='' offer='' ;;\n", info->name);
    }
    printf("    esac\n    case \"${COMP_WORDS[*]:0:COMP_CWORD}\" in\n");
    for (const cli_command *command = CLI_COMMANDS; command->name; command++)
        print_bash_choices(command->name, command->options);
    print_bash_choices("", CLI_COMMON_OPTIONS);
    printf("    esac\n    [[ -z $queue ]] || offer=$(" LIST_QUEUES " | grep -v '[^A-Za-z0-9._-]')\n"
           "    [[ $word != -* ]] || offer=${flags[*]}\n"
           "    mapfile -t COMPREPLY < <(compgen -W \"$offer\" -- \"$word\")\n"
           "}\ncomplete -o default -F _qbridge qbridge\n");
}

static void print_zsh_options(const cli_option_spec *spec)
{
    for (; spec->option != OPT_END; spec++) {
        const cli_option_info *info = &CLI_OPTIONS[spec->option];
        printf("\n            \"%s--%s[", cli_is_repeatable(spec) ? "*" : "", info->name);
        print_escaped(cli_get_option_help(spec), "\"$`[]", "\\");
        printf("]%s", cli_takes_value(spec) ? ":value:" : "");
        if (cli_takes_value(spec) && info->type == CLI_CHOICE) {
            print_choices("(", info, ")");
        } else if (cli_takes_value(spec)) {
            fputs(strcmp(info->value, "QUEUE") == 0 ? "_qbridge_queues"
                  : strcmp(info->value, "FILE") == 0 || strcmp(info->value, "DIR") == 0 ? "_files"
                                                                                        : " ",
                  stdout);
        }
        putchar('"');
    }
}

static void print_zsh(void)
{
    printf("#compdef qbridge\n_qbridge_queues() { compadd -- ${(f)\"$(" LIST_QUEUES ")\"} }\n"
           "local queue\nlocal -a flags verbs offer\nverbs=(");
    for (const cli_command *command = CLI_COMMANDS; command->name; command++) {
        printf("\n    \"%s:", command->name);
        print_escaped(command->summary, "\"$`", "\\");
        putchar('"');
    }
    printf(")\ncase \"${words[2,CURRENT-1]} \" in\n");
    print_cases(print_zsh_options);
    printf("    ' ') offer=(${verbs:#[a-z]## *:*} ${(u)${(M)verbs:#[a-z]## *:*}%%%% *}) ;;\n"
           "    *) offer=(${${(M)verbs:#$words[2] *}#* }) ;;\nesac\n"
           "if (( $#flags )); then\n    _arguments $flags "
           "\"*:argument:${${queue:+_qbridge_queues}:-_files}\"\n"
           "else\n    _describe command offer\nfi\n");
}

qbr_status cli_handle_generate(cli_context *cli, qbr_error *error)
{
    const qb_span format = qb_span_from_text(cli->arguments[0]);
    void (*print)(void) = qb_span_equal_text(format, "man")    ? print_man
                          : qb_span_equal_text(format, "bash") ? print_bash
                          : qb_span_equal_text(format, "zsh")  ? print_zsh
                                                               : nullptr;
    if (!print)
        return qb_fail(error, QBR_USAGE, "generate needs man, bash or zsh, not \"%.40s\"",
                       cli->arguments[0]);
    print();
    return QBR_OK;
}

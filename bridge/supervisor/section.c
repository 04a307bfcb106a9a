#include "supervisor/section.h"

#include "base/units.h"
#include "cli/program.h"
#include "supervisor/value.h"

#include <stdio.h>
#include <strings.h>
#include <time.h>

enum {
    MAX_JOBS = 256
};

static bool is_command(const config_section *section, const char *command)
{
    return strcmp(section->options.command->name, command) == 0;
}

static const cli_command *find_command(qb_span name)
{
    if (cli_find_choice(name, "serve|offer|take|sync|move|process|watch") < 0)
        return nullptr;
    for (const cli_command *command = CLI_COMMANDS; command->name; command++)
        if (qb_span_equal_fold(name, qb_span_from_text(command->name)))
            return command;
    return nullptr;
}

static void append_argument(qb_buffer *arguments, const char *argument)
{
    qb_buffer_add(arguments, argument, strlen(argument) + 1);
}

qbr_status section_begin(config_section *section, serve_config *config, qb_span heading,
                         int line_number, qbr_error *error)
{
    qb_span remaining = qb_span_trim(heading);
    const qb_span word = qb_span_split(&remaining, qb_span_contains(remaining, ' ') ? ' ' : '\t');
    const cli_command *command = find_command(word);
    section_free(section);
    if (!command)
        return qb_fail(error, QBR_USAGE,
                       "a section is [serve], or one of offer, take, sync, move, process and watch "
                       "with a name, not \"%.*s\"",
                       QB_SPAN_ARGS(word));
    section->options.command = command;
    section->job = (config_job){
        .name = remaining.data ? qb_arena_copy(&config->arena, qb_span_trim(remaining)).data
                               : command->name,
        .command = command->name,
        .line_number = line_number};
    if (is_command(section, "serve")) {
        const int previous_line_number = config->serve_line_number;
        config->serve_line_number = line_number;
        return previous_line_number
                   ? qb_fail(error, QBR_USAGE, "duplicate section [serve]: the first is on line %d",
                             previous_line_number)
                   : QBR_OK;
    }
    if (qbr_job_check_name(section->job.name, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < config->jobs.count; i++)
        if (strcasecmp(config->jobs.items[i].name, section->job.name) == 0)
            return qb_fail(error, QBR_USAGE, "duplicate job \"%s\": the first is on line %d",
                           section->job.name, config->jobs.items[i].line_number);
    append_argument(&section->arguments, command->name);
    qb_buffer_add_text(&section->arguments, "--node=");
    append_argument(&section->arguments, config->node_directory);
    return config->jobs.count < MAX_JOBS
               ? QBR_OK
               : qb_fail(error, QBR_USAGE, "cannot add job \"%s\": the limit is %d jobs",
                         section->job.name, MAX_JOBS);
}

static qbr_status set_schedule(config_job *job, bool daily, const char *value, qbr_error *error)
{
    struct tm time = {0};
    if (job->schedule_kind != SCHEDULE_CONTINUOUS)
        return qb_fail(error, QBR_USAGE, "job \"%s\" has more than one \"at\" or \"every\" key",
                       job->name);
    job->schedule_kind = daily ? SCHEDULE_DAILY : SCHEDULE_INTERVAL;
    if (!daily)
        return qb_parse_duration(value, &job->time_ms) && job->time_ms > 0
                   ? QBR_OK
                   : qb_fail(error, QBR_USAGE,
                             "\"every\" needs " QB_TIME_EXAMPLES ", not \"%.40s\"", value);
    const char *end = strptime(value, "%H:%M", &time);
    end = end && *end == ':' ? strptime(end, ":%S", &time) : end;
    job->time_ms = ((time.tm_hour * 60LL + time.tm_min) * 60 + time.tm_sec) * 1000;
    return end && !*end ? QBR_OK
                        : qb_fail(error, QBR_USAGE,
                                  "\"at\" needs a time of day such as 23:00, not \"%.40s\"", value);
}

static const cli_option_spec *find_option(const cli_command *command, const char *key)
{
    char name[40];
    snprintf(name, sizeof name, "%s", key + strspn(key, "-"));
    for (char *cursor = name; (cursor = strchr(cursor, '_')) != nullptr;)
        *cursor = '-';
    for (const cli_option_spec *spec = command->options; spec->option != OPT_END; spec++)
        if (strcasecmp(CLI_OPTIONS[spec->option].name, name) == 0)
            return spec;
    static const cli_option_spec log_format = {.option = OPT_LOG_FORMAT};
    if (command->run == cli_handle_serve && strcasecmp(name, CLI_OPTIONS[OPT_LOG_FORMAT].name) == 0)
        return &log_format;
    return nullptr;
}

static qbr_status set_option(config_section *section, const char *key, const char *value,
                             qbr_error *error)
{
    const cli_option_spec *spec = find_option(section->options.command, key);
    bool is_enabled = true;
    if (!spec || spec->option == OPT_CONFIG || spec->option == OPT_CHECK) {
        (void)qb_fail(error, QBR_USAGE, "%s has no option \"%.*s\"", section->job.command,
                      (int)qb_min(40, strcspn(key, " ")), key);
        qb_error_set_hint(error, "the keys are the options in \"qbridge %s --help\"",
                          section->job.command);
        return QBR_USAGE;
    }
    const cli_option_info *info = &CLI_OPTIONS[spec->option];
    if (info->type == CLI_FLAG && !qb_parse_flag(value, &is_enabled))
        return qb_fail(error, QBR_USAGE, "\"%s\" needs yes or no, not \"%.40s\"", info->name,
                       value);
    if (info->type == CLI_FLAG && section->flag_counts[spec->option]++)
        return qb_fail(error, QBR_USAGE, "key \"%s\" is specified twice", info->name);
    if (!is_enabled)
        return QBR_OK;
    if (spec->option == OPT_DRY_RUN || spec->option == OPT_REMOVE ||
        spec->option == OPT_RESNAPSHOT || spec->option == OPT_ONCE)
        return qb_fail(error, QBR_USAGE,
                       "key \"%s\" applies only to a one-time command, not to a supervised job",
                       info->name);
    qb_buffer_printf(&section->arguments, "--%s%s", info->name, info->type == CLI_FLAG ? "" : "=");
    append_argument(&section->arguments, info->type == CLI_FLAG ? "" : value);
    return cli_read_value(&section->options.values[spec->option], spec, value, error);
}

qbr_status section_set_key(config_section *section, serve_config *config, const char *key,
                           const char *value, qbr_error *error)
{
    if (!section->options.command)
        return qb_fail(error, QBR_USAGE,
                       "a key must follow a section, such as [serve] or [offer nightly]");
    const bool runs_program = is_command(section, "process") || is_command(section, "watch");
    const bool accepts_schedule = !is_command(section, "serve") && !is_command(section, "watch");
    if (value_unquote(&value, key, &config->arena, error) != QBR_OK)
        return error->status;
    if (accepts_schedule && (strcasecmp(key, "at") == 0 || strcasecmp(key, "every") == 0)) {
        section->job.schedule = value;
        return set_schedule(&section->job, strcasecmp(key, "at") == 0, value, error);
    }
    if (runs_program && strcasecmp(key, "run") == 0)
        return section->program.size > 0
                   ? qb_fail(error, QBR_USAGE, "key \"run\" is specified twice")
                   : value_split_program(value, &section->program, error);
    if (!runs_program || strcasecmp(key, "queue") != 0)
        return set_option(section, key, value, error);
    const bool is_duplicate = section->queue;
    section->queue = value;
    return is_duplicate ? qb_fail(error, QBR_USAGE, "key \"queue\" is specified twice") : QBR_OK;
}

static const char *resolve_config_path(serve_config *config, const char *path)
{
    if (!path || path[0] == '/')
        return path;
    const qb_span start =
        qb_arena_join(&config->arena, qb_span_from_text(config->directory), qb_span_from_text("/"));
    return qb_arena_join(&config->arena, start, qb_span_from_text(path)).data;
}

static qbr_status check_queue_and_program(const config_section *section, qbr_error *error)
{
    const bool has_program = section->program.size > 0;
    if (section->options.command->min_arguments > 0 && !section->queue)
        return qb_fail(error, QBR_USAGE, "%s needs the key \"queue\"", section->job.command);
    if (is_command(section, "process") &&
        has_program == cli_has_option(&section->options, OPT_POST))
        return qb_fail(error, QBR_USAGE, "process needs the key \"run\" or \"post\"%s",
                       has_program ? ", but not both" : "");
    return QBR_OK;
}

qbr_status section_end(config_section *section, serve_config *config, qbr_error *error)
{
    const cli_context *options = &section->options;
    if (!options->command)
        return QBR_OK;
    if (is_command(section, "serve")) {
        config->logs_json = cli_get_number(options, OPT_LOG_FORMAT);
        config->server =
            (qbr_server_options){sizeof config->server, cli_get_text(options, OPT_LISTEN),
                                 resolve_config_path(config, cli_get_text(options, OPT_TLS_CERT)),
                                 resolve_config_path(config, cli_get_text(options, OPT_TLS_KEY)),
                                 (unsigned)cli_get_int(options, OPT_MAX_CONNECTIONS)};
        return QBR_OK;
    }
    if (section->job.schedule_kind != SCHEDULE_CONTINUOUS && cli_has_option(options, OPT_FOLLOW))
        return qb_fail(error, QBR_USAGE,
                       "job \"%s\" cannot combine \"follow\" with \"at\" or \"every\"",
                       section->job.name);
    if (section->job.schedule_kind == SCHEDULE_CONTINUOUS &&
        (cli_has_option(options, OPT_ATOMIC) || cli_has_option(options, OPT_KEEP) ||
         cli_has_option(options, OPT_LIMIT) ||
         section->flag_counts[OPT_FOLLOW] > cli_has_option(options, OPT_FOLLOW)))
        return qb_fail(error, QBR_USAGE,
                       "job \"%s\" is not continuous, so it needs a schedule: \"at\" or \"every\"",
                       section->job.name);
    if (check_queue_and_program(section, error) != QBR_OK)
        return error->status;
    if (section->job.schedule_kind == SCHEDULE_CONTINUOUS && !is_command(section, "watch"))
        append_argument(&section->arguments, "--follow");
    if (section->queue) {
        append_argument(&section->arguments, "--");
        append_argument(&section->arguments, section->queue);
        qb_buffer_add_span(&section->arguments, qb_buffer_get_span(&section->program));
    }
    char schedule[80];
    snprintf(schedule, sizeof schedule, "%s, %s%s", section->job.command,
             section->job.schedule_kind == SCHEDULE_DAILY      ? "daily at "
             : section->job.schedule_kind == SCHEDULE_INTERVAL ? "every "
                                                               : "continuously",
             section->job.schedule ? section->job.schedule : "");
    section->job.schedule = qb_arena_copy_text(&config->arena, schedule);
    if (section->program.size > 0 || cli_has_option(options, OPT_POST))
        section->job.program_timeout_ms =
            cli_get_number_or(options, OPT_TIMEOUT, PROGRAM_DEFAULT_TIMEOUT_MS);
    section->job.from = section->queue ? section->queue : cli_get_text(options, OPT_FROM);
    section->job.to = cli_get_text(options, OPT_TO);
    section->job.arguments = qb_arena_copy(&config->arena, qb_buffer_get_span(&section->arguments));
    QB_VECTOR_ADD(&config->jobs, section->job);
    return section->arguments.failed || section->program.failed ? qb_fail_memory(error) : QBR_OK;
}

void section_free(config_section *section)
{
    cli_free(&section->options);
    qb_buffer_free(&section->arguments);
    qb_buffer_free(&section->program);
    *section = (config_section){0};
}

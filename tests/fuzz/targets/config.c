/* qbridge.ini. The two checks that would start a child process or resolve a host are replaced, and
 * wordexp() never receives an expandable character. */
#include "base/utf8.h"
#include "fuzz/fuzz.h"
#include "supervisor/child.h"
#include "supervisor/config_file.h"

#include <getopt.h>
#include <stdlib.h>
#include <wordexp.h>

typeof(child_validate_job) WRAPPER(child_validate_job);
typeof(qbr_node_describe) WRAPPER(qbr_node_describe);
typeof(qbr_server_check) WRAPPER(qbr_server_check);
typeof(wordexp) WRAPPER(wordexp), ORIGINAL(wordexp);

qbr_status WRAPPER(qbr_node_describe)(qbr_node *node, qbr_node_fn *visit, void *context,
                                      qbr_error *error)
{
    (void)node, (void)error;
    visit(context, &(qbr_node_info){.directory = "/node"});
    return QBR_OK;
}

qbr_status WRAPPER(qbr_server_check)(const qbr_server_options *options, qbr_error *error)
{
    (void)error;
    require(options->size == sizeof *options);
    return QBR_OK;
}

int WRAPPER(wordexp)(const char *text, wordexp_t *expansion, int flags)
{
    char *sanitized = strdup(text);
    require(sanitized && (flags & WRDE_NOCMD));
    for (char *cursor = sanitized; (cursor = strpbrk(cursor, "$`~*?[")) != nullptr;)
        *cursor = '_';
    const int result = ORIGINAL(wordexp)(sanitized, expansion, flags);
    free(sanitized);
    return result;
}

/* Parses the job's command line as its child process would. No value may be parsed as another
 * option. */
qbr_status WRAPPER(child_validate_job)(const serve_config *loaded_config, const config_job *job,
                                       qbr_error *error)
{
    qb_buffer text = {0};
    qb_string_vector argv = {0};
    cli_context command = {0};
    require(job->arguments.size > 0 && job->arguments.data[job->arguments.size - 1] == '\0');
    qb_buffer_add(&text, "qbridge", sizeof "qbridge");
    qb_buffer_add_span(&text, job->arguments);
    for (char *argument = text.data; argument < text.data + text.size;
         argument += strlen(argument) + 1)
        QB_VECTOR_ADD(&argv, argument);
    const int argc = (int)argv.count;
    require(QB_VECTOR_PUSH(&argv));
    optind = 0;
    const qbr_status status = cli_parse_arguments(&command, argc, argv.items, error);
    if (check_result(status, error)) {
        require(strcmp(command.command->name, job->command) == 0);
        require(qb_span_equal_text(qb_span_from_text(cli_get_text(&command, OPT_NODE)),
                                   loaded_config->node_directory));
        require(!cli_has_option(&command, OPT_HELP) && !cli_has_option(&command, OPT_DRY_RUN));
        require(job->schedule_kind != SCHEDULE_INTERVAL || job->time_ms > 0);
    }
    cli_free(&command);
    QB_VECTOR_FREE(&argv);
    qb_buffer_free(&text);
    return status;
}

/* Appends the parsed configuration, or the parse error, to @p summary. */
static void summarize_config(qb_span contents, qb_buffer *summary)
{
    const cli_context command = {.values[OPT_CONFIG].text = write_memory_file(contents)};
    serve_config loaded;
    qbr_error error;
    if (check_result(config_load(&loaded, &command, &error), &error)) {
        qb_buffer_printf(summary, "%u %d ", loaded.server.max_connections, loaded.logs_json);
        qb_buffer_add_span(summary, qb_span_from_text(loaded.server.listen));
        for (size_t i = 0; i < loaded.jobs.count; i++) {
            const config_job *job = &loaded.jobs.items[i];
            qb_buffer_printf(summary, "\n%d %s %s ", job->line_number, job->name, job->schedule);
            qb_buffer_add_span(summary, job->arguments);
        }
    } else {
        require(error.status == QBR_USAGE && strstr(error.message, loaded.path));
        qb_buffer_add_text(summary, error.message);
    }
    config_free(&loaded);
}

void fuzz_config(qb_span input)
{
    qb_buffer summary = {0};
    qb_buffer windows_input = {0};
    qb_buffer windows_summary = {0};
    summarize_config(input, &summary);
    /* A byte order mark and carriage returns change nothing. */
    if (!qb_is_utf16(input)) {
        qb_buffer_add_text(&windows_input, "\xef\xbb\xbf");
        for (qb_span remaining = qb_utf8_skip_bom(input); remaining.data;) {
            qb_buffer_add_span(&windows_input, qb_span_split(&remaining, '\n'));
            qb_buffer_add_text(&windows_input, remaining.data ? "\r\n" : "");
        }
        summarize_config(qb_buffer_get_span(&windows_input), &windows_summary);
        require(qb_span_equal(qb_buffer_get_span(&summary), qb_buffer_get_span(&windows_summary)));
    }
    qb_buffer_free(&summary);
    qb_buffer_free(&windows_input);
    qb_buffer_free(&windows_summary);
}

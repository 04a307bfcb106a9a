#include "supervisor/config_file.h"

#include "base/file.h"
#include "base/utf8.h"
#include "supervisor/child.h"
#include "supervisor/section.h"
#include "supervisor/value.h"

#include <errno.h>
#include <ini.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_LINE_LENGTH = 16 << 10,
    MAX_FILE_BYTES = 1 << 20
};

typedef struct config_reader {
    serve_config *config;
    qb_span remaining;
    qb_span raw_line; /* The line that is being parsed. */
    int line_number;
    config_section section;
    int error_line_number; /* The line number of `error`, or 0. */
    qbr_error *error;
} config_reader;

static bool record_error_line(config_reader *reader, int line_number, qbr_status status)
{
    if (status != QBR_OK && reader->error_line_number == 0)
        reader->error_line_number = line_number;
    return status == QBR_OK;
}

static bool end_section(config_reader *reader)
{
    return reader->error_line_number == 0 &&
           record_error_line(reader, reader->section.job.line_number,
                             section_end(&reader->section, reader->config, reader->error));
}

/* The line reader for inih. Detects section headings itself, because inih does not report a section
 * that has no keys or repeats the previous one. Trims each line, because inih would parse an
 * indented line as a continuation of the previous value. */
static char *read_next_line(char *line, int size, void *context)
{
    config_reader *reader = context;
    if (!reader->remaining.data || reader->error_line_number != 0)
        return nullptr;
    reader->raw_line = qb_span_trim(qb_span_split(&reader->remaining, '\n'));
    reader->line_number++;
    if (reader->raw_line.size + 1 >= (size_t)size || qb_span_contains(reader->raw_line, '\0') ||
        qb_span_contains(reader->raw_line, '\r')) {
        record_error_line(
            reader, reader->line_number,
            qb_fail(reader->error, QBR_USAGE,
                    "the line exceeds %d bytes, or contains a NUL or a carriage return",
                    MAX_LINE_LENGTH - 2));
        return nullptr;
    }
    qb_span remaining = reader->raw_line;
    const qb_span heading = qb_span_split(&remaining, ']');
    if (qb_span_starts_with(heading, "[") && remaining.data && end_section(reader))
        record_error_line(reader, reader->line_number,
                          section_begin(&reader->section, reader->config, qb_span_skip(heading, 1),
                                        reader->line_number, reader->error));
    snprintf(line, (size_t)size, "%.*s", (int)reader->raw_line.size, reader->raw_line.data);
    return reader->error_line_number == 0 ? line : nullptr;
}

static int on_key(void *context, const char *section, const char *key, const char *value)
{
    config_reader *reader = context;
    (void)section;
    return record_error_line(
        reader, reader->line_number,
        value_was_truncated(reader->raw_line, key, value)
            ? qb_fail(reader->error, QBR_USAGE,
                      "a semicolon after a space starts a comment, and would truncate the value of "
                      "\"%.40s\"",
                      key)
            : section_set_key(&reader->section, reader->config, key, value, reader->error));
}

static qbr_status parse_config(serve_config *config, qb_span text, qbr_error *error)
{
    config_reader state = {.config = config, .remaining = qb_utf8_skip_bom(text), .error = error};
    if (qb_is_utf16(text))
        return qb_fail(error, QBR_USAGE, "%s is UTF-16; convert it to UTF-8", config->path);
    ini_max_line = MAX_LINE_LENGTH;
    const int syntax_error_line = ini_parse_stream(read_next_line, &state, on_key, &state);
    if (syntax_error_line != 0 &&
        (state.error_line_number == 0 || syntax_error_line < state.line_number)) {
        (void)qb_fail(error, QBR_USAGE, "the line is not a [section], a key = value or a comment");
        state.error_line_number = syntax_error_line;
    }
    end_section(&state);
    section_free(&state.section);
    if (state.error_line_number == 0)
        return QBR_OK;
    qb_error_add_prefix(error, "%s:%d", config->path, state.error_line_number);
    return error->status;
}

static qbr_status read_file(serve_config *config, qbr_error *error)
{
    char resolved_path[PATH_MAX];
    size_t size = MAX_FILE_BYTES + 1;
    char *text = qb_arena_alloc(&config->arena, size);
    const int error_code = qb_file_read(config->path, text, &size);
    snprintf(resolved_path, sizeof resolved_path, "%s", config->path);
    config->directory = qb_arena_copy_text(&config->arena, dirname(resolved_path));

    if (error_code)
        return qb_fail(error, QBR_USAGE, "cannot read %s: %s", config->path, strerror(error_code));
    if (size > MAX_FILE_BYTES)
        return qb_fail(error, QBR_USAGE, "%s exceeds the limit of 1 MiB", config->path);
    return parse_config(config, (qb_span){text, size}, error);
}

static void store_node_directory(void *context, const qbr_node_info *node)
{
    serve_config *config = context;
    char resolved_path[PATH_MAX];
    config->node_directory = qb_arena_copy_text(
        &config->arena, realpath(node->directory, resolved_path) ? resolved_path : node->directory);
}

qbr_status config_load(serve_config *out, const cli_context *cli, qbr_error *error)
{
    qbr_server_options *server = &out->server;
    *out = (serve_config){.path = cli_get_text(cli, OPT_CONFIG), .server = QBR_SERVER_OPTIONS_INIT};
    if (qbr_node_describe(cli->node, store_node_directory, out, error) != QBR_OK)
        return error->status;
    const char *default_path = qb_arena_join(&out->arena, qb_span_from_text(out->node_directory),
                                             qb_span_from_text("/qbridge.ini"))
                                   .data;
    if (!out->path && (access(default_path, F_OK) == 0 || errno != ENOENT))
        out->path = default_path;
    if (out->path && read_file(out, error) != QBR_OK)
        return error->status;
    if (out->arena.failed || out->jobs.failed)
        return qb_fail_memory(error);

    server->listen =
        cli_has_option(cli, OPT_LISTEN) ? cli_get_text(cli, OPT_LISTEN) : server->listen;
    server->tls_cert =
        cli_has_option(cli, OPT_TLS_CERT) ? cli_get_text(cli, OPT_TLS_CERT) : server->tls_cert;
    server->tls_key =
        cli_has_option(cli, OPT_TLS_KEY) ? cli_get_text(cli, OPT_TLS_KEY) : server->tls_key;
    if (cli_has_option(cli, OPT_MAX_CONNECTIONS))
        server->max_connections = (unsigned)cli_get_int(cli, OPT_MAX_CONNECTIONS);
    if (qbr_server_check(server, error) != QBR_OK) {
        if (out->serve_line_number != 0)
            qb_error_add_prefix(error, "%s:%d", out->path, out->serve_line_number);
        return error->status;
    }
    for (size_t i = 0; i < out->jobs.count; i++) {
        const config_job *job = &out->jobs.items[i];
        if (child_validate_job(out, job, error) != QBR_OK) {
            qb_error_add_prefix(error, "%s:%d: job \"%s\"", out->path, job->line_number, job->name);
            return error->status;
        }
    }
    return QBR_OK;
}

void config_free(serve_config *config)
{
    QB_VECTOR_FREE(&config->jobs);
    qb_arena_free(&config->arena);
    *config = (serve_config){0};
}

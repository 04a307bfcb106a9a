/* Gives each fuzz target its seeds, and seeded mutations of them, without libFuzzer. */
#include "format/binary.h"
#include "fuzz/fuzz.h"
#include "harness/harness.h"

#include <signal.h>
#include <stdio.h>

typedef struct fuzz_campaign {
    const char *name;
    fuzz_target *target;
    int mutation_count; /* Per seed. */
} fuzz_campaign;

static qb_span current_input;

/* Prints the input as a line for a file of seeds. */
static void print_input(int signal_number)
{
    /* NOLINTBEGIN(bugprone-signal-handler,cert-*): abort() raised the signal synchronously */
    fputs("the input was: ", stderr);
    for (size_t i = 0; i < current_input.size; i++) {
        const unsigned char byte = (unsigned char)current_input.data[i];
        fprintf(stderr, byte < ' ' || byte > '~' || byte == '\\' ? "\\x%02x" : "%c", byte);
    }
    fputc('\n', stderr);
    /* NOLINTEND(bugprone-signal-handler,cert-*) */
    (void)signal(signal_number, SIG_DFL);
}

/* In a seed, \n is a line feed and \xHH is any byte. */
static void decode_seed(qb_span line, qb_buffer *out)
{
    for (qb_buffer_add_span(out, qb_span_split(&line, '\\')); line.data;) {
        const bool is_hex = qb_span_starts_with(line, "x") && line.size >= 3;
        assert_true(is_hex || qb_span_starts_with(line, "n"));
        if (is_hex)
            qb_hex_decode(out, (qb_span){line.data + 1, 2});
        else
            qb_buffer_add_char(out, '\n');
        line = qb_span_skip(line, is_hex ? 3 : 1);
        qb_buffer_add_span(out, qb_span_split(&line, '\\'));
    }
}

/* Changes a byte, or deletes or duplicates a range of bytes. */
static void mutate_seed(qb_span seed, uint64_t *random_state, qb_buffer *out)
{
    const size_t offset = random_below(random_state, (uint32_t)seed.size);
    const size_t length = 1 + random_below(random_state, (uint32_t)qb_min(seed.size - offset, 12));
    const uint32_t mutation_kind = random_below(random_state, 5);
    qb_buffer_add(out, seed.data, offset + (mutation_kind == 0 ? length : 0));
    if (mutation_kind == 1)
        qb_buffer_add_char(out, (char)random_below(random_state, 256));
    else if (mutation_kind == 2)
        qb_buffer_add_char(out, (char)(seed.data[offset] ^ 1 << random_below(random_state, 8)));
    else if (mutation_kind == 3)
        qb_buffer_add_char(out, seed.data[random_below(random_state, (uint32_t)seed.size)]);
    qb_buffer_add_span(out, qb_span_skip(seed, offset + (mutation_kind == 0   ? 0
                                                         : mutation_kind == 4 ? length
                                                                              : 1)));
}

/* Copies @p input to an allocation of exactly its size, so that ASan detects a read past the
 * end. */
static void run_target(fuzz_target *target, const qb_buffer *input)
{
    char *copy = malloc(qb_max(input->size, 1));
    require(copy);
    current_input =
        (qb_span){memcpy(copy, qb_buffer_get_span(input).data, input->size), input->size};
    target(current_input);
    free(copy);
}

static void replay_seeds(void **state)
{
    const fuzz_campaign *campaign = *state;
    qb_span lines = qb_span_from_text(
        capture_output("grep -v '^#' \"$SOURCE/tests/fuzz/seeds/%s\"", campaign->name));
    uint64_t random_state = 1;
    (void)signal(SIGABRT, print_input);
    while (lines.data) {
        qb_buffer seed = {0};
        decode_seed(qb_span_split(&lines, '\n'), &seed);
        assert_true(seed.size > 0);
        run_target(campaign->target, &seed);
        for (int i = 0; i < campaign->mutation_count * (is_long_run() ? 50 : 1); i++) {
            qb_buffer mutant = {0};
            mutate_seed(qb_buffer_get_span(&seed), &random_state, &mutant);
            run_target(campaign->target, &mutant);
            qb_buffer_free(&mutant);
        }
        qb_buffer_free(&seed);
    }
}

/* clang-format off */
#define CASE(target, mutations) \
    {#target, replay_seeds, setup_directory, nullptr, &(fuzz_campaign){#target, fuzz_##target, mutations}}
/* clang-format on */

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(branch_id, 300),    CASE(config, 60),    CASE(json_row, 100),
        CASE(odbc_address, 100), CASE(pack, 300),     CASE(peer_reply, 30),
        CASE(peer_request, 10),  CASE(pgoutput, 300), CASE(queue_address, 100),
        CASE(selector, 100),     CASE(xml_row, 60),   CASE(csv, 200),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

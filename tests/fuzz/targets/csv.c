/* A CSV file. */
#include "format/csv_reader.h"
#include "format/json.h"
#include "fuzz/fuzz.h"

static qbr_status require_valid_json([[maybe_unused]] void *context,
                                     [[maybe_unused]] const qb_csv_record *record, qb_span json,
                                     [[maybe_unused]] qbr_error *error)
{
    require(qb_json_is_valid(json) && !qb_json_find_loss(json, false));
    return QBR_OK;
}

void fuzz_csv(qb_span input)
{
    const qb_csv_reader_options options = {.max_record_size = 1024,
                                           .on_object = require_valid_json};
    qb_csv_reader *reader = nullptr;
    qbr_error error;
    require(qb_csv_reader_new(&reader, &options, &error) == QBR_OK);
    if (!check_result(qb_csv_reader_feed(reader, input, true, &error), &error))
        require(error.status == QBR_ITEM &&
                qb_span_starts_with(qb_span_from_text(error.message), "line "));
    qb_csv_reader_free(reader);
}

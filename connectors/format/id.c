#include "format/id.h"

#include <uuid/uuid.h>

qb_id qb_id_generate(qb_id_generator *generator)
{
    if (generator->remaining_count == 0) {
        uuid_generate_random(generator->base.bytes);
        generator->remaining_count = 1 << 16;
    }
    generator->remaining_count--;
    if (++generator->base.bytes[QB_ID_SIZE - 1] == 0)
        generator->base.bytes[QB_ID_SIZE - 2]++;
    return generator->base;
}

void qb_id_format(const qb_id *id, char text[QB_ID_TEXT_SIZE])
{
    uuid_unparse_lower(id->bytes, text);
}

bool qb_id_parse(qb_id *out, const char *text)
{
    return uuid_parse(text, out->bytes) == 0;
}

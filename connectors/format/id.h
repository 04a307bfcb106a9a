/* UUIDs, which identify messages and public queues. */
#ifndef QB_FORMAT_ID_H
#define QB_FORMAT_ID_H

#include <stdint.h>

enum {
    QB_ID_SIZE = 16,
    QB_ID_TEXT_SIZE = 37
};

typedef struct qb_id {
    unsigned char bytes[QB_ID_SIZE];
} qb_id;

/** Generates UUIDs, with one read of the kernel's random generator per 65,536. Must be
 * zero-initialized. */
typedef struct qb_id_generator {
    qb_id base;
    uint32_t remaining_count;
} qb_id_generator;

qb_id qb_id_generate(qb_id_generator *generator);
void qb_id_format(const qb_id *id, char text[QB_ID_TEXT_SIZE]);
bool qb_id_parse(qb_id *out, const char *text);

#endif

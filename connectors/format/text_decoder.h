/* Decodes a stream of text to UTF-8. A byte order mark selects UTF-16 or UTF-32, and is removed.
 * Any other input must be UTF-8: no encoding is inferred from the text. */
#ifndef QB_FORMAT_TEXT_DECODER_H
#define QB_FORMAT_TEXT_DECODER_H

#include <iconv.h>

#include "base/buffer.h"

/** A zeroed decoder is valid. */
typedef struct qb_text_decoder {
    const char *encoding; /* nullptr until the first bytes have been read. */
    iconv_t converter;    /* Open if `encoding` is set. */
    qb_buffer pending;    /* Input that is not decoded yet, such as an incomplete character. */
} qb_text_decoder;

/** Appends the text of @p input to @p out. @p at_eof says that no input follows. Fails with
 * QBR_ITEM at an invalid byte, after appending the text before that byte. */
qbr_status qb_text_decode(qb_text_decoder *decoder, qb_span input, bool at_eof, qb_buffer *out,
                          qbr_error *error);

void qb_text_decoder_free(qb_text_decoder *decoder);

#endif

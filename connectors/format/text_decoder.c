#include "format/text_decoder.h"

#include <errno.h>

enum {
    MAX_SIGNATURE_SIZE = 4,
    MAX_GROWTH_FACTOR = 2 /* Two bytes of UTF-16 become at most three of UTF-8. */
};

typedef struct file_signature {
    qb_span prefix;
    const char *encoding;  /* If `prefix` is a byte order mark. */
    const char *file_type; /* If `prefix` starts a file that is not text. */
} file_signature;

/* The first match applies, and the last entry matches any input. */
static const file_signature SIGNATURES[] = {
    {{"\xef\xbb\xbf", 3}, .encoding = "UTF-8"},
    {{"\xff\xfe\0\0", 4}, .encoding = "UTF-32LE"},
    {{"\0\0\xfe\xff", 4}, .encoding = "UTF-32BE"},
    {{"\xff\xfe", 2}, .encoding = "UTF-16LE"},
    {{"\xfe\xff", 2}, .encoding = "UTF-16BE"},
    {{"PK\3\4", 4}, .file_type = "a ZIP archive, such as an .xlsx or .ods workbook"},
    {{"\xd0\xcf\x11\xe0", 4}, .file_type = "an Office document, such as an .xls workbook"},
    {{"\x1f\x8b", 2}, .file_type = "a gzip file"},
    {{"", 0}, .encoding = "UTF-8"},
};

static void consume_pending(qb_text_decoder *decoder, size_t size)
{
    decoder->pending.size -= size;
    memmove(decoder->pending.data, decoder->pending.data + size, decoder->pending.size);
}

static qbr_status open_converter(qb_text_decoder *decoder, qbr_error *error)
{
    const qb_span input = qb_buffer_get_span(&decoder->pending);
    const file_signature *signature = SIGNATURES;
    while (!qb_span_equal(signature->prefix,
                          (qb_span){input.data, qb_min(input.size, signature->prefix.size)}))
        signature++;
    if (signature->file_type) {
        qb_error_set(error, QBR_CAUSE_OTHER, "the input is not text, but %s", signature->file_type);
        qb_error_set_hint(error, "save a workbook as \"CSV UTF-8\", and decompress an archive");
        return qb_error_set_status(error, QBR_ITEM);
    }
    decoder->converter = iconv_open("UTF-8", signature->encoding);
    if ((intptr_t)decoder->converter == -1)
        return qb_fail(error, QBR_FAILED, "iconv cannot decode %s: %s", signature->encoding,
                       strerror(errno));
    decoder->encoding = signature->encoding;
    consume_pending(decoder, signature->prefix.size);
    return QBR_OK;
}

static qbr_status fail_invalid_byte(const qb_text_decoder *decoder, qbr_error *error)
{
    if (strcmp(decoder->encoding, "UTF-8") != 0)
        return qb_fail(error, QBR_ITEM, "a character is incomplete or is not valid %s",
                       decoder->encoding);
    qb_error_set(error, QBR_CAUSE_OTHER, "byte 0x%02X is not valid UTF-8",
                 (unsigned char)decoder->pending.data[0]);
    qb_error_set_hint(error, "save the file as \"CSV UTF-8\", or convert it from its encoding, "
                             "such as with \"iconv -f WINDOWS-1252 -t UTF-8\"");
    return qb_error_set_status(error, QBR_ITEM);
}

qbr_status qb_text_decode(qb_text_decoder *decoder, qb_span input, bool at_eof, qb_buffer *out,
                          qbr_error *error)
{
    qb_buffer_add_span(&decoder->pending, input);
    const size_t capacity = MAX_GROWTH_FACTOR * decoder->pending.size;
    char *output = qb_buffer_reserve(out, capacity);
    if (!output || decoder->pending.failed)
        return qb_fail_memory(error);
    if (!decoder->encoding && decoder->pending.size < MAX_SIGNATURE_SIZE && !at_eof)
        return QBR_OK;
    if (!decoder->encoding && open_converter(decoder, error) != QBR_OK)
        return error->status;

    char *remaining = decoder->pending.data;
    size_t remaining_size = decoder->pending.size;
    size_t unused_capacity = capacity;
    const bool is_invalid = iconv(decoder->converter, &remaining, &remaining_size, &output,
                                  &unused_capacity) == (size_t)-1 &&
                            (errno != EINVAL || at_eof); /* EINVAL: an incomplete character. */
    out->size += capacity - unused_capacity;
    consume_pending(decoder, decoder->pending.size - remaining_size);
    return is_invalid ? fail_invalid_byte(decoder, error) : QBR_OK;
}

void qb_text_decoder_free(qb_text_decoder *decoder)
{
    if (decoder->encoding)
        iconv_close(decoder->converter);
    qb_buffer_free(&decoder->pending);
}

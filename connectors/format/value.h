/* One value, between a table's cell and a message's field. A cell is the value's SQL text, or
 * "no value" for NULL. A value that would be truncated, rounded or misread is an item error. */
#ifndef QB_FORMAT_VALUE_H
#define QB_FORMAT_VALUE_H

#include "base/arena.h"
#include "base/buffer.h"
#include "format/field.h"

typedef enum qb_kind {
    QB_TEXT,
    QB_INTEGER,
    QB_DECIMAL,
    QB_FLOAT,
    QB_DOUBLE, /* A float whose cell may have more digits than necessary. */
    QB_SINGLE, /* Like QB_DOUBLE, with 32 bits. */
    QB_BOOLEAN,
    QB_BINARY, /* The cell is the bytes themselves. */
    QB_HEX,    /* The cell is "\x", or "x", and hex digits. */
    QB_BITS,   /* The cell is binary digits. */
    QB_JSON,
    QB_DATE,
    QB_TIME,
    QB_TIMESTAMP,
    QB_ZONED,
    QB_LITERAL,    /* Text that the database parses, such as a UUID, an interval or a range. */
    QB_ARRAY,      /* A literal that a JSON array can also fill. */
    QB_ZONED_LIST, /* An array or range of zoned times. */
    QB_ANY,        /* Text or a number. */
    QB_KIND_COUNT
} qb_kind;

/** How the elements of a PostgreSQL literal are delimited. */
typedef enum qb_syntax {
    QB_SYNTAX_SCALAR,
    QB_SYNTAX_ARRAY,
    QB_SYNTAX_RECORD, /* Each element has a type of its own. */
    QB_SYNTAX_TUPLE   /* A range, a multirange, a geometric value or a vector. */
} qb_syntax;

/** See fit_lossy.c. */
typedef enum qb_lossy_type {
    QB_NOT_LOSSY,
    QB_LOSSY_HSTORE,
    QB_LOSSY_SEG,
    QB_LOSSY_HALFVEC,
    QB_LOSSY_SPARSEVEC,
    QB_LOSSY_XID,
    QB_LOSSY_XID8,
    QB_LOSSY_CIDR,
    QB_LOSSY_TSVECTOR,
    QB_LOSSY_DISCRETE_RANGE,
    QB_LOSSY_TYPE_COUNT
} qb_lossy_type;

/** The trait by which the catalog queries in schemas/ report @p type. */
const char *qb_get_lossy_type_name(qb_lossy_type type);

enum {
    QB_ANY_SCALE = INT32_MAX
};

typedef struct qb_column {
    qb_span name;
    qb_kind kind;
    size_t width;               /* The maximum length in characters, bytes or bits, or 0. */
    int64_t scale;              /* The decimal places stored, of a number or of a second. */
    int64_t max_integer_digits; /* Of a decimal, if known and positive. */
    bool is_generated;          /* Computed, and takes no value. */
    bool is_row_version;        /* Generated, and records when its own table wrote the row. */
    bool is_required;           /* An insert fails without a value for this column. */
    bool replaces_null;         /* Is NOT NULL, and the database would store a default for NULL. */
    bool generates_for_null;    /* Inserting NULL generates the next value of its sequence. */
    bool counts_bytes;          /* Its width is in bytes. */
    bool is_one_byte;           /* Its text is one byte, or an octal escape such as \303. */
    bool has_fixed_width;       /* The database would pad a shorter binary value or bit string. */
    bool is_padded;             /* A char(n), whose trailing spaces have no meaning. */
    bool accepts_nul;           /* Its text can hold U+0000. */
    bool is_ascii_only;
    bool is_single_precision; /* A QB_FLOAT of 32 bits. */
    bool rounds_fraction;     /* MariaDB's FLOAT(M,D) or DOUBLE(M,D). */
    bool is_finite;           /* Has no NaN or infinity. */
    bool is_unsigned;         /* 32 bits. The database would wrap a number outside that range. */
    bool is_bit_field;        /* A QB_INTEGER of `width` bits, declared as a bit string. */
    bool is_year;
    bool is_uuid;
    bool is_number_array;
    bool is_bit_array;
    bool is_opaque; /* Its bytes are an encoding, as of a geometry or a vector, and never text. */
    bool is_zoned_time; /* A QB_LITERAL that is a time of day with a zone. */
    bool is_interval;
    const char *units;     /* The units that an interval stores, or nullptr. */
    int ticks_per_minute;  /* A timestamp is rounded to this resolution, if nonzero. */
    bool accepts_integers; /* A boolean that is really a small integer. */
    bool validates_json;   /* The database only ever returns valid JSON. */
    bool merges_keys;      /* Stores only one of the duplicate keys of a JSON object. */
    /* Any row can hold any type in this column, regardless of the declared type. So a cell starts
     * with a tag: "t" for text, "r" for a real, "b" for a blob, "h" and "x" for text and a blob in
     * hex, and none for an integer. */
    bool is_dynamic;
    bool is_approximate;    /* Stores any number that is not an integer as a double. */
    bool has_text_affinity; /* A dynamic column that turns any number into text. */
    bool selects_row;   /* Its value identifies a row to update or keep, and so is never rounded. */
    bool accepts_epoch; /* An integer is a time since 1970, in seconds with `epoch_digits` decimals.
                         */
    int epoch_digits;
    bool accepts_epoch_text;    /* Likewise a string of digits. */
    bool is_in_replica;         /* Text that becomes a number must keep its spelling. */
    bool is_replica_key;        /* Distinct source values must remain distinct. */
    bool accepts_non_canonical; /* A replica's column for which --allow-loss is given. */
    const char *utc_suffix;     /* The suffix for a time in UTC, or nullptr. */

    const qb_span *labels; /* The only values of an ENUM, or the only members of a SET. */
    size_t label_count;
    bool is_set;

    qb_lossy_type lossy_type;
    qb_syntax syntax;
    /* The types of a literal's elements. If there are none, the database stores each element
     * exactly or fails. */
    const struct qb_column *members;
    size_t member_count;
} qb_column;

/** The tagged cell of a dynamic column for -0.0. */
#define QB_NEGATIVE_ZERO_CELL "r-0.0"

/** Whether @p column is of SQLite and stores each value unconverted, even -0.0. */
static inline bool qb_column_has_no_affinity(const qb_column *column)
{
    return column->is_dynamic && !column->has_text_affinity && !column->is_approximate;
}

/** Returns the kind that the catalog queries in schemas/ call @p name, or QB_TEXT. */
qb_kind qb_kind_parse(qb_span name);
const char *qb_kind_get_name(qb_kind kind);

/** Sets the type and text of @p out from a cell. The text is in the cell or in @p scratch. */
void qb_value_export(const qb_column *column, qb_span cell, qb_field *out, qb_buffer *scratch);

/** Like qb_value_export(), for a dynamic column. For a value that is not of the declared kind, sets
 * @p stored_as to "text", "number" or "blob", which is sent in a header. */
void qb_dynamic_export(const qb_column *column, qb_span cell, qb_field *out, const char **stored_as,
                       qb_buffer *scratch);

/** Like qb_value_export(), for any column. Returns the `stored_as` of qb_dynamic_export(). */
const char *qb_cell_export(const qb_column *column, qb_span cell, qb_field *out,
                           qb_buffer *scratch);

/** Whether the dynamic @p column declares a date or a timestamp, and @p text is one. */
bool qb_is_stored_time(const qb_column *column, qb_span text);

/** Returns the text of a dynamic @p cell that is exported as a date or time, unless the text has
 * the default format: a space before the time, no zone, and no fraction or six digits that do not
 * end in 0. */
qb_span qb_get_stored_time_text(const qb_column *column, qb_span cell);

/** Replaces @p out with the value of a @p cell that has the tag "h" or "x". In a UTF-16 database,
 * the encoding's name and a colon follow the tag "h". */
void qb_dynamic_decode_hex(qb_buffer *out, qb_span cell);

/** Appends @p cell in quotes, as an element of a PostgreSQL array. */
void qb_array_add_element(qb_buffer *out, qb_span cell);

#endif

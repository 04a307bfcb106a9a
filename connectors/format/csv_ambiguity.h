/* Finds the values of a CSV file that mean something else to some of the programs that write such
 * files: a spelling of NULL, an empty field, a backslash escape, and a number with a thousands
 * separator. */
#ifndef QB_FORMAT_CSV_AMBIGUITY_H
#define QB_FORMAT_CSV_AMBIGUITY_H

#include "base/vector.h"
#include "format/csv_splitter.h"

typedef struct qb_csv_number_column {
    size_t ambiguous_line_number; /* Of its first value such as 1.234, or 0. */
    bool has_decimal_point;       /* It has a value such as 1.5, whose point groups no digits. */
} qb_csv_number_column;

/** Set the first two members, and zero the others. */
typedef struct qb_csv_ambiguity_checker {
    char delimiter; /* 0 for a file of one column. */
    bool has_null_text;
    bool has_decimal_comma;
    bool has_decimal_point;
    bool has_csv_syntax; /* A quote or a CR, which a database's tab-separated dump never adds. */
    size_t empty_line_number; /* Of the first record that has an empty field, or 0. */
    QB_VECTOR(qb_csv_number_column) columns;
} qb_csv_ambiguity_checker;

/** Fails with QBR_ITEM if a value of @p record is ambiguous whatever the other records are. */
qbr_status qb_csv_check_record(qb_csv_ambiguity_checker *checker, const qb_csv_record *record,
                               qbr_error *error);

/** After the last record, fails with QBR_ITEM if no record has resolved an ambiguous value. */
qbr_status qb_csv_check_file(const qb_csv_ambiguity_checker *checker, qbr_error *error);

void qb_csv_ambiguity_checker_free(qb_csv_ambiguity_checker *checker);

#endif

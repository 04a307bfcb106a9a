#include "store/check.h"

#include <stdarg.h>

#include "store/log/heuristic.h"
#include "store/queue/entry.h"
#include "store/queue/group_index.h"

enum {
    MAX_LOGGED_VIOLATIONS = 20
};

#define QUEUE_NAME "coalesce((SELECT name FROM queue WHERE id = queue), queue)"

/* Each query returns descriptions of violations. The first is about the quarantine. */
static const char *const INTEGRITY_QUERIES[] = {
    "SELECT printf('%d messages of queue \"%s\", which arrived at %s, are quarantined because %s "
    "%d was damaged',"
    " bit_count(mask), " QUEUE_NAME ", strftime('%Y-%m-%dT%H:%M:%SZ', arrived / 1000, 'unixepoch'),"
    " iif(in_entry, 'an entry of pack', 'pack'), pack) FROM quarantine",
    "SELECT 'the schema does not match its checksum' FROM node, schema_checksum WHERE value IS NOT "
    "schema_checksum",
    "SELECT 'row ' || id || ' of table ' || table_name || ' does not match its checksum' FROM "
    "damaged_record",
    "SELECT 'a record of pack ' || pack || ' in a history does not match its checksum' FROM "
    "history WHERE checksum <> " HISTORY_CHECKSUM,
    "SELECT 'a group of queue \"' || " QUEUE_NAME
    " || '\" is blocked by no message' FROM group_blocker WHERE " GROUP_BLOCKER_IS_ORPHANED,
    "SELECT 'the shared data of pack ' || last_pack || ' is in no queue' FROM shared_data WHERE "
    "NOT EXISTS (SELECT 1 FROM pack WHERE id BETWEEN first_pack AND last_pack AND "
    "length(pack.data) = 0)",
    "SELECT 'the groups of pack ' || pack || ' are stored without the pack' FROM pack_group WHERE "
    "pack NOT IN (SELECT id FROM pack)",
    "SELECT * FROM pragma_integrity_check(5) WHERE integrity_check <> 'ok'",
    "SELECT 'pack ' || pack || ' is in a queue that does not exist' FROM entry WHERE queue NOT IN "
    "(SELECT id FROM queue)",
    "SELECT 'pack ' || pack || ' is held by no transaction' FROM entry WHERE holder > 0 AND holder "
    "NOT IN (SELECT id FROM branch)",
    "SELECT 'an atomic run in queue \"' || " QUEUE_NAME
    " || '\" has no queue or no transaction' FROM run_part"
    " WHERE queue NOT IN (SELECT id FROM queue) OR holder > 0 AND holder NOT IN (SELECT id FROM "
    "branch)",
    "SELECT 'the staged run for queue \"' || " QUEUE_NAME
    " || '\" does not match its checksum or has no transaction' FROM staged_run"
    " WHERE checksum <> checksum(run, position, received_count) OR holder NOT IN (SELECT id FROM "
    "branch)",
    "SELECT 'pack ' || id || ' has an id above node.last_number' FROM pack WHERE id > (SELECT "
    "last_number FROM node)",
    "SELECT 'the depth or size of queue \"' || name || '\" does not match its messages' FROM queue "
    "LEFT JOIN"
    " (SELECT queue, total(iif(incoming, 0, bit_count(mask))) AS count, total(bytes) AS size FROM "
    "entry GROUP BY queue)"
    " ON id = queue WHERE depth <> coalesce(count, 0) OR bytes <> coalesce(size, 0)"};

/* The values of `owner_id` for rows that are not entries. */
#define QUARANTINED_OWNER_ID (RETAINED_OWNER_ID - 1)
#define PACK_OWNER_ID (RETAINED_OWNER_ID - 2)

typedef struct check_state {
    store_db *db;
    int64_t message_count;
    int64_t violation_count;
    bool accepts_quarantine;
    qbr_error first_violation;
} check_state;

QB_PRINTF(2, 3) static void report_violation(check_state *check, const char *format, ...)
{
    qbr_error line;
    va_list arguments;
    va_start(arguments, format);
    qb_error_vset(&line, QBR_CAUSE_CORRUPT, format, arguments);
    va_end(arguments);
    if (check->violation_count++ == 0)
        check->first_violation = line;
    else if (check->violation_count <= MAX_LOGGED_VIOLATIONS)
        lock_file_warn(check->db->lock_file, line.message);
}

static void report_corrupt_page(check_state *check)
{
    if (db_clear_corruption(check->db))
        report_violation(check, "%s", check->db->error_text);
}

static void report_entry(check_state *check, const store_entry *entry, const char *description)
{
    char name[QB_QUEUE_NAME_SIZE] = "";
    sqlite3_stmt *statement =
        DB_QUERY(check->db, "SELECT name FROM queue WHERE id = ?1", entry->queue);
    while (db_step(check->db, statement))
        DB_COPY_TEXT(name, statement, 0);
    const bool is_missing =
        DB_RUN(check->db, "SELECT NOT EXISTS (SELECT 1 FROM pack WHERE id = ?1)", entry->pack);
    db_clear_corruption(check->db);
    report_violation(check, "%s %lld is %s, which affects %lld messages of queue \"%s\"",
                     description, (long long)entry->pack, is_missing ? "missing" : "damaged",
                     (long long)entry_count_messages(entry), name);
}

static void check_entry(check_state *check, const store_entry *entry)
{
    store_db *db = check->db;
    entry_reader reader;
    int64_t bytes = 0;
    if (entry->owner_id != RETAINED_OWNER_ID && !entry_is_intact(db, entry)) {
        report_entry(check, entry, "an entry of pack");
        return;
    }
    pack_groups groups;
    const bool has_ordered_groups =
        entry->owner_id != RETAINED_OWNER_ID && entry->queue > QB_DEAD_LETTER;
    bool are_groups_indexed = true;
    group_index_read(db, entry->pack, &groups);
    entry_open_reader(db, entry, &reader);
    while (entry_read_next(db, &reader)) {
        bytes += (int64_t)qb_message_get_size(&reader.cursor.message);
        are_groups_indexed &= groups.ids[reader.cursor.bit].current ==
                              qb_message_get_group_ids(&reader.cursor.message).current;
    }
    entry_close_reader(&reader);
    if (has_ordered_groups && !are_groups_indexed)
        report_violation(check, "the groups of pack %lld do not match its messages",
                         (long long)entry->pack);
    if (db_clear_corruption(db) || bytes != entry->bytes)
        report_entry(check, entry, "pack");
    if (entry->owner_id != RETAINED_OWNER_ID && !entry->incoming)
        check->message_count += entry_count_messages(entry);
}

/* Every message of a pack is in exactly one entry, in the table `taken`, `history` or `quarantine`,
 * or spent.
 */
typedef struct pack_coverage {
    int64_t pack, full_mask, covered_mask;
    bool has_overlap;
} pack_coverage;

static void check_coverage(check_state *check, const pack_coverage *coverage)
{
    if (coverage->full_mask == 0)
        report_violation(check, "pack %lld is in no queue", (long long)coverage->pack);
    else if (coverage->has_overlap || coverage->covered_mask != coverage->full_mask)
        report_violation(check, "the messages of pack %lld do not match their entries",
                         (long long)coverage->pack);
}

static void check_packs(check_state *check)
{
    store_db *db = check->db;
    pack_coverage coverage = {0};
    bool has_pack = false;
    sqlite3_stmt *statement = DB_QUERY(
        db,
        "SELECT * FROM entry UNION ALL " SELECT_RETAINED_ENTRIES " FROM taken WHERE whole <> 0"
        " UNION ALL " SELECT_HISTORY_ENTRIES " FROM history"
        " UNION ALL SELECT ?1, 0, 0, pack, 0, mask, whole, 0, 0, 0, 0, 0, 0, 0 FROM quarantine"
        " UNION ALL SELECT ?2, 0, 0, id, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 FROM pack ORDER BY pack",
        QUARANTINED_OWNER_ID, PACK_OWNER_ID);
    for (; db_step(db, statement); has_pack = true) {
        const store_entry entry = entry_from_row(statement);
        if (has_pack && entry.pack != coverage.pack)
            check_coverage(check, &coverage);
        if (!has_pack || entry.pack != coverage.pack)
            coverage = (pack_coverage){.pack = entry.pack,
                                       .covered_mask = pack_get_spent_mask(db, entry.pack)};
        coverage.has_overlap |= (coverage.covered_mask & entry.mask) != 0;
        coverage.covered_mask |= entry.mask;
        coverage.full_mask |= entry.full_mask;
        if (entry.owner_id != QUARANTINED_OWNER_ID && entry.owner_id != PACK_OWNER_ID)
            check_entry(check, &entry);
    }
    if (has_pack && db->code == SQLITE_OK)
        check_coverage(check, &coverage);
    report_corrupt_page(check);
}

static qbr_status check_integrity(store_db *db, void *context, qbr_error *error)
{
    check_state *check = context;
    check_packs(check);
    for (size_t i = check->accepts_quarantine; i < QB_COUNT(INTEGRITY_QUERIES); i++) {
        sqlite3_stmt *statement = db_query(db, INTEGRITY_QUERIES[i], nullptr, 0);
        while (db_step(db, statement))
            report_violation(check, "%s", db_column_text(statement, 0));
        report_corrupt_page(check);
    }
    if (check->violation_count == 0)
        return QBR_OK;
    qbr_error summary;
    qb_error_set(&summary, QBR_CAUSE_CORRUPT, "%s (%lld finding%s in all)",
                 check->first_violation.message, (long long)check->violation_count,
                 check->violation_count == 1 ? "" : "s");
    (void)db_fail_damaged(db, summary.message, error);
    if (check->violation_count == db_run(db, "SELECT count(*) FROM quarantine WHERE NOT in_entry"))
        qb_error_set_hint(error, "\"qbridge node quarantine\" prints what can be read of them, and "
                                 "with --purge deletes them");
    db_clear_corruption(db);
    return QBR_FAILED;
}

qbr_status store_check_copy(store_db *db, qbr_error *error)
{
    check_state check = {.db = db, .accepts_quarantine = true};
    return check_integrity(db, &check, error);
}

qbr_status qb_store_check(qb_store *store, int64_t *message_count, qbr_error *error)
{
    check_state check = {.db = &store->db};
    if (store->adoption_reason && store->has_lost_writes)
        report_violation(
            &check,
            "its latest writes are missing, as after a restore or damage to the write-ahead log");
    const qbr_status status = store_read(store, check_integrity, &check, error);
    *message_count = check.message_count;
    return status;
}

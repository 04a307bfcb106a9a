-- Removes the rows of a salvaged copy that are damaged, or that depend on a lost row. repair.c then
-- recovers the messages that are in no entry.

-- A node whose row was lost gets a new id.
INSERT OR IGNORE INTO node (only, clock, last_number, id, fingerprint, created_at)
VALUES (1, 1, 0, lower(hex(randomblob(16))), '', unixepoch() * 1000);
UPDATE node SET fingerprint = '', last_number = max(coalesce((SELECT max(id) FROM pack), 0), 0);
UPDATE entry SET returned = 0;

DELETE FROM queue WHERE id IN (SELECT id FROM damaged_record WHERE table_name = 'queue') AND id > 2;
REPLACE INTO queue (id, name, kind, max_bytes, max_body)
SELECT id, iif(id = 1, 'dead-xact', 'dead-letter'), id - 1, 0, 536870912 FROM damaged_record WHERE table_name = 'queue';
INSERT INTO queue (id, name, kind, max_bytes, max_body)
SELECT DISTINCT queue, 'salvaged-' || queue, 0, 0, 536870912 FROM entry WHERE queue NOT IN (SELECT id FROM queue);
DELETE FROM subscription WHERE checksum <> checksum(topic, queue, subject, fields)
    OR topic NOT IN (SELECT id FROM queue) OR queue NOT IN (SELECT id FROM queue);

-- Without its run, nothing can decide a prepared branch.
DELETE FROM run WHERE id IN (SELECT id FROM damaged_record WHERE table_name LIKE 'run%');
DELETE FROM run_resource WHERE run NOT IN (SELECT id FROM run);
DELETE FROM trace WHERE run NOT IN (SELECT id FROM run);
DELETE FROM taken WHERE (run, number) NOT IN (SELECT run, number FROM trace);
DELETE FROM branch WHERE id IN (SELECT id FROM damaged_record WHERE table_name = 'branch')
    OR state = 1 AND superior IS NULL AND run NOT IN (SELECT id FROM run);
DELETE FROM entry WHERE holder > 0 AND holder NOT IN (SELECT id FROM branch);
DELETE FROM rejection WHERE NOT EXISTS (
    SELECT 1 FROM entry WHERE (holder, queue, rank, pack, credit) =
        (rejection.holder, rejection.queue, rejection.rank, rejection.pack, rejection.credit) AND mask & rejection.mask = rejection.mask);
DELETE FROM staged_run WHERE holder NOT IN (SELECT id FROM branch);
-- New packs must not fall within the range of an atomic run.
UPDATE run_part SET last_pack = min(last_pack, (SELECT last_number FROM node));
DELETE FROM run_part WHERE first_pack > last_pack OR queue NOT IN (SELECT id FROM queue)
    OR holder > 0 AND holder NOT IN (SELECT id FROM branch);
DELETE FROM consumed WHERE holder NOT IN (SELECT id FROM branch);
DELETE FROM inbox WHERE holder > 0 AND holder NOT IN (SELECT id FROM branch);
-- A lost row would not be noticed. A reader that has no checkpoint starts again with a truncation.
DELETE FROM checkpoint;

DELETE FROM quarantine WHERE in_entry;
CREATE TEMP TABLE intact_pack AS SELECT id FROM pack WHERE checksum <> -1;
INSERT INTO quarantine SELECT pack, mask, whole, queue, arrived, 0, unixepoch() * 1000 FROM entry WHERE pack NOT IN intact_pack;
DELETE FROM entry WHERE pack NOT IN intact_pack;
DELETE FROM history WHERE pack NOT IN intact_pack;
DELETE FROM taken WHERE pack NOT IN intact_pack OR whole = 0 AND pack NOT IN (SELECT pack FROM history);
DELETE FROM spent WHERE pack NOT IN (SELECT id FROM pack UNION ALL SELECT pack FROM quarantine);

-- For each pack, the messages that have a record, all its messages if known, and the queue in which it arrived.
CREATE TEMP TABLE coverage AS
SELECT pack.id, mask, whole, (SELECT name FROM queue WHERE id = pack.queue)
FROM pack LEFT JOIN (
    SELECT pack, bit_or(mask) AS mask, bit_or(whole) AS whole FROM (
        SELECT pack, mask, whole FROM entry UNION ALL SELECT pack, mask, whole FROM taken WHERE whole <> 0
        UNION ALL SELECT pack, mask, whole FROM history
        UNION ALL SELECT pack, mask, whole FROM quarantine UNION ALL SELECT pack, mask, 0 FROM spent)
    GROUP BY pack) ON pack = pack.id
ORDER BY pack.id;

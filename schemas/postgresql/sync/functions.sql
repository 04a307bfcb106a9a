-- The objects that the triggers of one log use. connectors/sql/capture/README.md explains how they
-- preserve order. In a function body the log is {log_in_body}, which has no dollar sign.
--
-- Assigning a sequence number to a change would overwrite the writer's lastval(). The trigger restores
-- the writer's value through this sequence, and then resets the sequence so that other sessions cannot
-- read the value.
CREATE SEQUENCE IF NOT EXISTS {log}_last MINVALUE -9223372036854775808 CYCLE OWNED BY {log}.capture

-- Otherwise each statement of a writer would add three records to the write-ahead log.
DO $qbridge$ BEGIN
    IF current_setting('server_version_num')::integer >= 150000 THEN
        EXECUTE format('ALTER SEQUENCE %s SET UNLOGGED', E'{log_literal}_last'::regclass);
    END IF;
END $qbridge$

-- The changes that _reorder() has to sort. Each row is deleted before the statement that inserted
-- the row ends, and an unlogged table is in no publication. A row version is a table's OID and a
-- ctid.
CREATE UNLOGGED TABLE IF NOT EXISTS {log}_order (
    xact_id     bigint,
    capture     integer,
    seq         bigint,
    old_version text,
    new_version text,
    PRIMARY KEY (xact_id, capture, seq)
)

-- Gives a log of format 1 the options in log.sql. Writers queue behind the request for the sequence's
-- lock, so that request has a short timeout.
DO $qbridge$ BEGIN
    IF (SELECT seqincrement <> 100 FROM pg_sequence WHERE seqrelid = E'{log_literal}_seq_seq'::regclass) THEN
        SET LOCAL lock_timeout = '80ms';
        ALTER TABLE {log_in_body} SET (toast_tuple_target = 8160);
        ALTER SEQUENCE {log_in_body}_seq_seq INCREMENT BY 100;
    END IF;
END $qbridge$

-- Returns the first of a block of 100 sequence numbers, and sets lastval() to writer_lastval. The
-- planner inlines this function under the search_path of _write().
CREATE OR REPLACE FUNCTION {log}_allocate(writer_lastval bigint) RETURNS bigint LANGUAGE sql AS $qbridge$
    SELECT (ARRAY[pg_catalog.nextval(E'{log_literal}_seq_seq'), pg_catalog.nextval(E'{log_literal}_last'),
                  pg_catalog.setval(E'{log_literal}_last', coalesce(writer_lastval, 0)),
                  pg_catalog.setval(E'{log_literal}_last', 0, false)])[1]
$qbridge$

-- The owner of _write() may lack the privilege to read the writer's lastval(). This function runs
-- as the writer immediately before _write(), and saves the value for _write().
CREATE OR REPLACE FUNCTION {log}_note() RETURNS trigger LANGUAGE plpgsql AS $qbridge$ DECLARE
    noted pg_catalog.text;
BEGIN
    BEGIN
        noted := pg_catalog.set_config('qbridge.lastval', pg_catalog.lastval()::pg_catalog.text, true);
    EXCEPTION WHEN object_not_in_prerequisite_state OR insufficient_privilege THEN
        noted := pg_catalog.set_config('qbridge.lastval', '0', true);
    END;
    RETURN NULL;
END $qbridge$

-- The WHEN condition of the triggers that call _note(), which runs as the writer when a row changes.
-- Returns true if the change will start a block of sequence numbers. The setting describes the
-- changes that are not logged yet:
--   empty    there is none
--   ID       there is one, whose identifier is is_delete ("t" or "f"), relation and version
--   N        there are N, and the setting with the prefix "first_" identifies the first
--   -N SEQ   there are N, _write() was called for the first change first, and the next number is SEQ
--   -N       there are N, which _reorder() has to sort
-- For a row that moves to another partition, the condition is also evaluated once with relation 0,
-- and no trigger fires for that evaluation.
CREATE OR REPLACE FUNCTION {log}_count(setting text, is_delete boolean, relation oid, version tid)
RETURNS boolean LANGUAGE plpgsql AS $qbridge$ DECLARE
    state pg_catalog.text := pg_catalog.current_setting(setting, true);
BEGIN
    IF relation <> '0' AND coalesce(state, '') = '' THEN
        RETURN pg_catalog.set_config(setting, pg_catalog.concat(is_delete, relation, version), true) IS NOT NULL;
    ELSIF relation <> '0' AND state ~>~ '0' AND state ~<~ ':' THEN
        RETURN pg_catalog.set_config(setting, (state::bigint + 1)::pg_catalog.text, true)::bigint % 100 = 1;
    ELSIF relation = '0' THEN
        RETURN false;
    ELSIF state ~>~ ':' THEN
        state := pg_catalog.set_config('first_' || setting, state, true) || pg_catalog.set_config(setting, '2', true);
        RETURN false;
    END IF;
    state := pg_catalog.set_config(setting, (pg_catalog.split_part(state, ' ', 1)::bigint - 1)::pg_catalog.text, true);
    RETURN true;
END $qbridge$

-- The names and types of a table's columns, as shape.sql formats them.
CREATE OR REPLACE FUNCTION {log}_shape(relation oid) RETURNS text LANGUAGE plpgsql AS $qbridge$ BEGIN
    RETURN ARRAY(SELECT attname || ' ' || atttypid FROM pg_attribute
                 WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped ORDER BY attnum)::text;
END $qbridge$

-- Whether a table is a partition that is newer than the triggers. The copies of a trigger on older
-- partitions have the same xmin as the original.
CREATE OR REPLACE FUNCTION {log}_is_new(relation oid) RETURNS boolean LANGUAGE plpgsql AS $qbridge$ BEGIN
    RETURN pg_partition_root(relation) IS NOT NULL AND (
        SELECT bool_and(is_old) IS NOT TRUE FROM (
            SELECT min(xmin::text) = max(xmin::text) FROM pg_trigger
            WHERE tgrelid = ANY (ARRAY(SELECT pg_partition_ancestors(relation)::oid))
              AND tgfoid = E'{log_literal}_write'::regproc
            GROUP BY tgname HAVING bool_or(tgrelid = relation) AND bool_and(tgtype & 1 = 1)) copies (is_old));
END $qbridge$

-- Inserts a marker, which tells intact.sql that changes may have been missed. A marker's seq is
-- negative, and each transaction has its own, so that writers do not wait for one another.
CREATE OR REPLACE FUNCTION {log}_mark_gap(capture_id integer, trigger_name name) RETURNS void LANGUAGE plpgsql
AS $qbridge$ BEGIN
    INSERT INTO {log_in_body} (seq, capture, op, shape) OVERRIDING SYSTEM VALUE
    VALUES (-(((txid_current() & 4294967295) << 31) + capture_id), capture_id, 'p', trigger_name)
    ON CONFLICT DO NOTHING;
END $qbridge$

-- The next two functions cache what the catalog says about the table of a row type. They are declared
-- IMMUTABLE and are passed a null constant, so the planner replaces each call with its result. A
-- plan with a regclass constant is discarded whenever that table is altered, so an expression that
-- calls _cached() must also compare the result of _relation().
CREATE OR REPLACE FUNCTION {log}_relation(null_row anyelement) RETURNS regclass LANGUAGE plpgsql IMMUTABLE
SET search_path = pg_catalog, pg_temp AS $qbridge$ BEGIN
    RETURN (SELECT typrelid FROM pg_type WHERE oid = pg_typeof(null_row));
END $qbridge$

-- For the property "shape", returns the table's shape, or NULL if each change needs the catalog.
-- For "setting", returns the setting of _count(), or NULL unless the trigger's arguments describe the
-- table and have no condition.
-- For the name of a setting, returns NULL if no column's text depends on that setting.
CREATE OR REPLACE FUNCTION {log}_cached(null_row anyelement, property text) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $qbridge$ BEGIN
    RETURN {log_in_body}_inspect({log_in_body}_relation(null_row), property);
END $qbridge$

-- Implements _cached(). A volatile function reads the current catalog under READ COMMITTED. Under
-- other isolation levels, a catalog row with an xmax may be outdated.
CREATE OR REPLACE FUNCTION {log}_inspect(relation oid, property text) RETURNS text LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan AS $qbridge$ BEGIN
    IF relation IS NULL OR current_setting('transaction_isolation') <> 'read committed' AND (
           EXISTS (SELECT FROM pg_class WHERE oid = relation AND xmax <> '0')
           OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND xmax <> '0')) THEN
        RETURN CASE WHEN property NOT IN ('shape', 'setting') THEN 'unknown' END;
    ELSIF property = 'setting' THEN
        RETURN (
            SELECT CASE WHEN count(*) = 1 THEN min(arguments[4]) FILTER (
                WHERE tgnargs = 5 AND (xmax = '0' OR current_setting('transaction_isolation') = 'read committed')
                  AND arguments[2] = encode(convert_to({log_in_body}_inspect(relation, 'shape'), getdatabaseencoding()), 'escape')
                  AND arguments[3] = ANY ((relation || ARRAY(SELECT pg_partition_ancestors(relation)::oid))::text[])) END
            FROM pg_trigger, string_to_array(encode(tgargs, 'escape'), E'\\000') arguments
            WHERE tgrelid = relation AND tgfoid = E'{log_literal}_write'::regproc AND tgtype & 1 = 1);
    ELSIF property = 'shape' THEN
        RETURN CASE WHEN NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND attgenerated = 'v')
                         AND NOT {log_in_body}_is_new(relation) THEN {log_in_body}_shape(relation) END;
    END IF;
    RETURN (
        SELECT attname FROM pg_attribute, LATERAL (
            SELECT (SELECT typoutput::text FROM pg_type
                    WHERE oid = CASE WHEN t.typoutput = 'array_out'::regproc AND t.typelem <> 0 THEN t.typelem ELSE t.oid END)
            FROM pg_type t WHERE t.oid = atttypid OFFSET 0) element (output)
        WHERE attrelid = relation AND attnum > 0 AND CASE
            WHEN output IN ('boolout', 'int2out', 'int4out', 'int8out', 'oidout', 'numeric_out', 'cash_out', 'textout',
                            'varcharout', 'bpcharout', 'charout', 'nameout', 'uuid_out', 'json_out', 'jsonb_out',
                            'xml_out', 'enum_out', 'bit_out', 'varbit_out', 'inet_out', 'cidr_out', 'macaddr_out',
                            'tsvectorout', 'time_out', 'timetz_out') THEN false
            WHEN output IN ('date_out', 'timestamp_out', 'timestamptz_out') THEN property = 'DateStyle'
            WHEN output IN ('float4out', 'float8out') THEN property = 'extra_float_digits'
            WHEN output = 'byteaout' THEN property = 'bytea_output'
            ELSE true END
        LIMIT 1);
END $qbridge$

-- The image of a row with its virtual generated columns, which are null in OLD and NEW. PostgreSQL
-- allows only built-in functions in their expressions. A value that cannot be computed stays null.
CREATE OR REPLACE FUNCTION {log}_image(source_row anyelement, relation oid) RETURNS text
LANGUAGE plpgsql STRICT AS $qbridge$ DECLARE
    attribute record;
    cells text[];
    cell text;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND attgenerated = 'v') THEN
        RETURN textin(record_out(source_row));
    END IF;
    FOR attribute IN
        SELECT attname, format_type(atttypid, atttypmod) AS type, pg_get_expr(adbin, adrelid) AS expression
        FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum AND attgenerated = 'v'
        WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped ORDER BY attnum
    LOOP
        IF attribute.expression IS NULL THEN
            cells := cells || format('($1).%I', attribute.attname);
            CONTINUE;
        END IF;
        BEGIN
            EXECUTE format('SELECT concat(value) FROM (SELECT CAST(%s AS %s) AS value'
                           ' FROM (SELECT ($1).*, $2 AS tableoid) source) computed WHERE value IS NOT NULL',
                           attribute.expression, attribute.type) INTO cell USING source_row, relation;
        EXCEPTION WHEN data_exception THEN
            cell := NULL;
        END;
        cells := cells || format('%L::text', cell);
    END LOOP;
    EXECUTE format('SELECT textin(record_out(ROW(%s)))', array_to_string(cells, ', ')) INTO cell USING source_row;
    RETURN cell;
-- The transaction's snapshot is older than an ALTER TABLE, after which the rows are sent again.
EXCEPTION WHEN undefined_column THEN
    RETURN textin(record_out(source_row));
END $qbridge$

-- The cells of an image that belong to the key.
CREATE OR REPLACE FUNCTION {log}_key(image text, shape text[], key_names text[]) RETURNS text[]
LANGUAGE sql AS $qbridge$
    SELECT array_agg(cell[1] ORDER BY number)
    FROM regexp_matches(substr(image, 2), '("(?:[^"]|"")*"|[^",)]*)[,)]', 'g') WITH ORDINALITY AS cells (cell, number)
    WHERE regexp_replace(shape[number], ' [0-9]+$', '') = ANY (key_names)
$qbridge$

-- Logs this transaction's changes in the _order table again, in order for each key. The changes of
-- one row form a chain, in which each consumes the version that the previous change produced. A
-- change of key ends one chain and starts another. Of the chains of one key, the chain of a row
-- which existed before comes first, and the chain of a row which remains comes last.
CREATE OR REPLACE FUNCTION {log}_reorder(capture_id integer, capture_shape text, key_names text[])
RETURNS void LANGUAGE plpgsql SET enable_nestloop = off SET jit = off AS $qbridge$ BEGIN
    WITH RECURSIVE noted AS (
        DELETE FROM {log_in_body}_order WHERE xact_id = txid_current() AND capture = capture_id
        RETURNING seq, old_version, new_version
    ), logged AS (
        DELETE FROM {log_in_body} WHERE seq = ANY (ARRAY(SELECT seq FROM noted))
        RETURNING *, op = 'u' AND
            {log_in_body}_key(old_row, coalesce(shape, capture_shape)::text[], key_names) IS DISTINCT FROM
            {log_in_body}_key(new_row, coalesce(shape, capture_shape)::text[], key_names) AS changes_key
    ), change AS (
        SELECT * FROM logged JOIN noted USING (seq)
    ), step AS (
        SELECT row_number() OVER (ORDER BY seq) AS id, * FROM (
            SELECT seq, op, at_ms, shape, old_row, new_row, old_version, new_version FROM change WHERE NOT changes_key
            UNION ALL SELECT seq, 'd', at_ms, shape, old_row, NULL, old_version, NULL FROM change WHERE changes_key
            UNION ALL SELECT seq, 'c', at_ms, shape, NULL, new_row, NULL, new_version FROM change WHERE changes_key
        ) split
    ), link AS (
        SELECT array_agg(coalesce(successor.id, 0) ORDER BY step.id) AS successors
        FROM step LEFT JOIN step successor ON successor.old_version = step.new_version
    ), chain AS (
        SELECT id, id AS first_id, op = 'c' AS is_inserted, 0 AS depth FROM step
        WHERE NOT EXISTS (SELECT FROM step predecessor WHERE predecessor.new_version = step.old_version)
        UNION ALL
        SELECT (SELECT successors FROM link)[id], first_id, is_inserted, depth + 1 FROM chain WHERE id > 0
    )
    INSERT INTO {log_in_body} (capture, op, at_ms, shape, old_row, new_row)
    SELECT capture_id, op, at_ms, shape, old_row, new_row FROM chain JOIN step USING (id)
    ORDER BY is_inserted, is_inserted AND bool_and(op <> 'd') OVER (PARTITION BY first_id), first_id, depth;
END $qbridge$

-- Logs any change for _write(), whose TG_ARGV, TG_NAME, TG_OP and TG_RELID are the first arguments. A
-- version is a ctid. cached_shape is the result of _cached().
-- Must run no code of the table's owner: record_out() calls only output functions, whereas a cast
-- could run arbitrary code.
CREATE OR REPLACE FUNCTION {log}_append(arguments text[], trigger_name name, operation text, relation oid, cached_shape text,
    old_record anyelement, new_record anyelement, old_version tid, new_version tid) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET DateStyle = ISO SET IntervalStyle = iso_8601
SET extra_float_digits = 3 SET bytea_output = hex
AS $qbridge$ DECLARE
    capture_id CONSTANT integer := arguments[0];
    setting CONSTANT text := arguments[3];
    state text := current_setting(setting, true);
    pending_count bigint := 0;
    is_ordered boolean := true;
    matches text;
    changed_shape text;
    shape_query text;
    old_image text;
    new_image text;
    change_seq bigint;
    writer_lastval bigint;
BEGIN
    -- The trigger was restored from a dump. No sync drains this log, or else intact.sql is false.
    IF relation <> arguments[2]::oid THEN
        IF arguments[2]::oid <> ALL (ARRAY(SELECT pg_partition_ancestors(relation)::oid)) THEN
            RETURN;
        END IF;
    END IF;
    IF starts_with(state, '-') THEN
        pending_count := -split_part(state, ' ', 1)::bigint - 1;
        change_seq := nullif(split_part(state, ' ', 2), '');
        is_ordered := change_seq IS NOT NULL;
        IF is_ordered AND change_seq - currval(E'{log_literal}_seq_seq') NOT BETWEEN 0 AND 99 THEN
            change_seq := NULL;
        END IF;
    ELSIF state ~>~ '0' AND state ~<~ ':' THEN
        pending_count := state::bigint - 1;
        is_ordered := current_setting('first_' || setting, true) IS NOT DISTINCT FROM
                      concat(operation = 'DELETE', relation, coalesce(new_version, old_version));
    ELSIF coalesce(state, '') = '' AND setting IS NOT NULL THEN
        -- If only the triggers that count are disabled or dropped, intact.sql is false instead.
        IF (SELECT count(*) = 3 AND min(tgenabled::text) = max(tgenabled::text) FROM pg_trigger
            WHERE tgrelid = relation AND tgtype & 1 = 1
              AND tgfoid IN (E'{log_literal}_write'::regproc, E'{log_literal}_note'::regproc)) THEN
            RAISE 'qbridge cannot order the changes of table %: setting % was reset during the statement',
                relation::regclass, setting;
        END IF;
    END IF;
    IF change_seq IS NULL THEN
        BEGIN
            writer_lastval := lastval();
        EXCEPTION WHEN object_not_in_prerequisite_state THEN
                  WHEN insufficient_privilege THEN
            writer_lastval := nullif(current_setting('qbridge.lastval', true), '');
        END;
        change_seq := {log_in_body}_allocate(writer_lastval);
    END IF;
    -- The transaction's snapshot may have names and positions that the row's columns no longer have.
    -- The row's type is current. Its fields are null here, so row_to_json() calls no cast.
    IF cached_shape IS NULL AND operation <> 'TRUNCATE' AND current_setting('transaction_isolation') <> 'read committed' THEN
        IF EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND xmax <> '0') THEN
            EXECUTE 'SELECT string_agg(format(''%L::text || pg_typeof(($1).%I)::oid::text'', name || '' '', name), '', '' ORDER BY number)'
                    ' FROM json_object_keys((SELECT row_to_json(fields.*) FROM (SELECT (CASE WHEN false THEN $1 END).*) fields))'
                    ' WITH ORDINALITY AS names (name, number)'
                INTO shape_query USING new_record;
            EXECUTE format('SELECT ARRAY[%s]::text', shape_query) INTO changed_shape USING new_record;
        END IF;
    END IF;
    changed_shape := nullif(coalesce(cached_shape, changed_shape, {log_in_body}_shape(relation)), arguments[1]);
    IF cached_shape IS NOT NULL THEN
        old_image := textin(record_out(old_record));
        new_image := textin(record_out(new_record));
    ELSIF operation <> 'TRUNCATE' THEN
        old_image := {log_in_body}_image(old_record, relation);
        new_image := {log_in_body}_image(new_record, relation);
        -- A partition that is newer than the triggers may be dropped or truncated before the sync
        -- detects the partition.
        IF setting IS NOT NULL AND {log_in_body}_is_new(relation) THEN
            PERFORM {log_in_body}_mark_gap(capture_id, trigger_name);
        END IF;
    END IF;
    IF arguments[5] IS NOT NULL THEN
        matches := coalesce(current_setting(arguments[5], true), '');
        state := set_config(arguments[5], '', true);
        old_image := CASE WHEN matches IN ('tt', 'tf') THEN old_image END;
        new_image := CASE WHEN matches IN ('tt', 'ft') THEN new_image END;
        IF matches = '' THEN
            PERFORM {log_in_body}_mark_gap(capture_id, trigger_name);
        END IF;
    END IF;
    IF coalesce(old_image, new_image) IS NOT NULL OR operation = 'TRUNCATE' THEN
        INSERT INTO {log_in_body} (seq, capture, op, shape, old_row, new_row) OVERRIDING SYSTEM VALUE
        VALUES (change_seq, capture_id, CASE WHEN operation = 'TRUNCATE' THEN 't' WHEN old_image IS NULL THEN 'c'
                                             WHEN new_image IS NULL THEN 'd' ELSE 'u' END,
                changed_shape, old_image, new_image);
    END IF;
    IF setting IS NOT NULL THEN
        state := set_config(setting, CASE WHEN pending_count = 0 THEN ''
                                          WHEN is_ordered THEN concat(-pending_count, ' ', change_seq + 1)
                                          ELSE concat(-pending_count) END, true);
    END IF;
    IF NOT is_ordered THEN
        INSERT INTO {log_in_body}_order
        VALUES (txid_current(), capture_id, change_seq,
                CASE WHEN old_image IS NOT NULL THEN concat(relation, old_version) END,
                CASE WHEN new_image IS NOT NULL THEN concat(relation, new_version) END);
        IF pending_count = 0 THEN
            PERFORM {log_in_body}_reorder(capture_id, arguments[1], arguments[4]::text[]);
            change_seq := {log_in_body}_allocate(writer_lastval); -- _reorder() has changed lastval().
        END IF;
    END IF;
END $qbridge$

-- The trigger function. No change to a table can break this function, which references no column.
-- Runs with its owner's privileges, so writers need none, and does not NOTIFY, so writers can still
-- prepare. Its arguments are the capture, its shape, the table's OID, the setting of _count() and the
-- names of the key's columns, and for a table with a condition the setting of _match() in triggers.sql. A
-- TRUNCATE trigger passes three, and a trigger of format 1 two. Reading them is slow, so the common cases
-- use only the cached name of the setting, which ends with the capture.
--
-- Calls _append(), except in the two common cases: a statement's only change, and a change that
-- continues a block of sequence numbers. SET clauses would cost more than checking the settings, so
-- this function runs under the writer's search_path. EVERY function, type and operator must be
-- qualified, which rules out IN, BETWEEN, LIKE, NULLIF and CASE with an operand.
--
-- The bodies in this file name the log's schema. If the schema or the log was renamed or dropped, those names
-- denote nothing, or another role's objects. This function then resolves none of them, and inserts the
-- marker of _mark_gap() by the log's OID. See install.c.
CREATE OR REPLACE FUNCTION {log}_write() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $qbridge$ DECLARE
    setting pg_catalog.text;
    state pg_catalog.text;
    change_seq bigint;
BEGIN
    IF ({location_check}) IS NOT TRUE THEN
        -- An OID of a restored dump can denote any table. A renamed log keeps the name of its index.
        IF pg_catalog.strpos('{log_oid}'::pg_catalog.regclass::pg_catalog.text, '{log_name}') OPERATOR(pg_catalog.>) 0 OR EXISTS (
            SELECT FROM pg_catalog.pg_index WHERE indrelid OPERATOR(pg_catalog.=) '{log_oid}'
               AND pg_catalog.strpos(indexrelid::pg_catalog.regclass::pg_catalog.text, '{log_name}') OPERATOR(pg_catalog.>) 0)
        THEN
            EXECUTE pg_catalog.format('INSERT INTO %s (seq, capture, op, shape) OVERRIDING SYSTEM VALUE'
                                      ' VALUES ($1, $2, ''p'', $3) ON CONFLICT DO NOTHING', '{log_oid}'::pg_catalog.regclass)
            USING OPERATOR(pg_catalog.-) (((pg_catalog.txid_current() OPERATOR(pg_catalog.&) 4294967295) OPERATOR(pg_catalog.<<) 31)
                                          OPERATOR(pg_catalog.+) TG_ARGV[0]::integer),
                  TG_ARGV[0]::integer, pg_catalog.regexp_replace(TG_NAME, '_t$', '');
        END IF;
        IF TG_ARGV[3] IS NOT NULL THEN
            state := pg_catalog.set_config(TG_ARGV[3], '', true);
        END IF;
        RETURN NULL;
    END IF;
    setting := CASE
        WHEN TG_RELID OPERATOR(pg_catalog.=) {log_in_body}_relation(CASE WHEN false THEN NEW END)
         AND {log_in_body}_cached(CASE WHEN false THEN NEW END, 'search_path') IS NULL
         AND ({log_in_body}_cached(CASE WHEN false THEN NEW END, 'DateStyle') IS NULL
              OR pg_catalog.starts_with(pg_catalog.current_setting('DateStyle'), 'ISO'))
         AND ({log_in_body}_cached(CASE WHEN false THEN NEW END, 'extra_float_digits') IS NULL
              OR pg_catalog.current_setting('extra_float_digits')::integer OPERATOR(pg_catalog.>) 0)
         AND ({log_in_body}_cached(CASE WHEN false THEN NEW END, 'bytea_output') IS NULL
              OR pg_catalog.current_setting('bytea_output') OPERATOR(pg_catalog.=) 'hex')
        THEN {log_in_body}_cached(CASE WHEN false THEN NEW END, 'setting') END;
    state := pg_catalog.current_setting(setting, true);
    IF state OPERATOR(pg_catalog.~>~) ':' THEN
        change_seq := {log_in_body}_allocate(pg_catalog.current_setting('qbridge.lastval', true)::bigint);
        state := pg_catalog.set_config(setting, '', true);
    ELSIF state OPERATOR(pg_catalog.~~) '-% %' THEN
        change_seq := pg_catalog.split_part(state, ' ', 2)::bigint;
        -- The writer can alter the setting, so change_seq must be in this session's block.
        IF ((change_seq OPERATOR(pg_catalog.-) pg_catalog.currval(E'{log_literal}_seq_seq') OPERATOR(pg_catalog.+) 100)
            OPERATOR(pg_catalog./) 100) OPERATOR(pg_catalog.=) 1 THEN
            state := pg_catalog.set_config(setting, CASE WHEN pg_catalog.starts_with(state, '-1 ') THEN '' ELSE
                pg_catalog.concat(pg_catalog.split_part(state, ' ', 1)::bigint OPERATOR(pg_catalog.+) 1, ' ',
                                  change_seq OPERATOR(pg_catalog.+) 1) END, true);
        ELSE
            change_seq := NULL;
        END IF;
    END IF;
    IF change_seq IS NOT NULL THEN
        DECLARE
            capture_id CONSTANT integer := pg_catalog.substr(setting, 13)::integer;
            change_op CONSTANT varchar(1) := CASE WHEN TG_OP OPERATOR(pg_catalog.=) 'UPDATE' THEN 'u'::varchar(1)
                WHEN TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN 'c'::varchar(1)
                WHEN TG_OP OPERATOR(pg_catalog.=) 'DELETE' THEN 'd'::varchar(1) ELSE 't'::varchar(1) END;
            change_ms CONSTANT bigint :=
                (pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) OPERATOR(pg_catalog.*) 1000)::bigint;
            old_image CONSTANT pg_catalog.text := pg_catalog.textin(pg_catalog.record_out(OLD));
            new_image CONSTANT pg_catalog.text := pg_catalog.textin(pg_catalog.record_out(NEW));
        BEGIN
            INSERT INTO {log_in_body} (seq, capture, op, at_ms, old_row, new_row) OVERRIDING SYSTEM VALUE
            VALUES (change_seq, capture_id, change_op, change_ms, old_image, new_image);
        END;
    ELSIF TG_LEVEL OPERATOR(pg_catalog.=) 'ROW' THEN
        state := {log_in_body}_append(TG_ARGV, TG_NAME, TG_OP, TG_RELID,
            CASE WHEN TG_RELID OPERATOR(pg_catalog.=) {log_in_body}_relation(CASE WHEN false THEN NEW END)
                 THEN {log_in_body}_cached(CASE WHEN false THEN NEW END, 'shape') END, OLD, NEW, OLD.ctid, NEW.ctid);
    ELSE
        PERFORM {log_in_body}_append(TG_ARGV, TG_NAME, TG_OP, TG_RELID, NULL, OLD, NEW, NULL, NULL);
    END IF;
    RETURN NULL;
END $qbridge$

-- Columns: name, kind, width, scale, position in the key, traits, read expression, write expression,
-- type, collation if different strings can compare equal, id of the members, sequence, sequence range,
-- declared type
-- An id is the oid of a table or a composite type, or "0,TYPE,MODIFIER" for one element.
WITH RECURSIVE attribute AS (
    SELECT attrelid, attnum, attname, atttypid, atttypmod, attlen, attcollation, attnotnull,
           atthasdef, attidentity, attgenerated
    FROM pg_attribute
    WHERE attrelid = CAST(split_part({:id}, ',', 1) AS oid) AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT 0, 1, '', CAST(part[2] AS oid), CAST(part[3] AS integer), 0, 0, false, false, '', ''
    FROM string_to_array({:id}, ',') part WHERE part[1] = '0'
), resolved AS (
    -- A domain is treated as its base type.
    SELECT attnum, atttypid AS type, atttypmod AS modifier, false AS has_default FROM attribute
    UNION ALL
    SELECT attnum, typbasetype, greatest(modifier, typtypmod), has_default OR typdefaultbin IS NOT NULL
    FROM resolved JOIN pg_type t ON t.oid = type WHERE typtype = 'd'
), typed AS (
    SELECT resolved.*, typname, typtype, typrelid, typelem,
           CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname::text ELSE '' END AS base,
           typelem <> 0 AND typlen = -1 AND typstorage <> 'p' AS is_array,
           -- Without a length or a domain, since a cast would truncate a value that an assignment
           -- rejects.
           typnamespace::regnamespace || '.' || quote_ident(typname) AS cast_type
    FROM resolved JOIN pg_type t ON t.oid = type WHERE typtype <> 'd'
), key AS (
    SELECT (indkey::int2[])[0:indnkeyatts - 1] AS parts
    FROM pg_index
    WHERE indrelid = CAST(split_part({:id}, ',', 1) AS oid) AND indisunique AND indisvalid
      AND indpred IS NULL AND indexprs IS NULL AND NOT EXISTS (
          SELECT FROM pg_attribute WHERE attrelid = indrelid AND NOT attnotnull
                                     AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]))
    ORDER BY indisprimary DESC, indnkeyatts, indexrelid LIMIT 1
)
SELECT attname::text,
       CASE WHEN base IN ('tstzrange', 'tstzmultirange', '_timestamptz') THEN 'zoned list'
            WHEN is_array THEN 'array'
            WHEN base IN ('int2', 'int4', 'int8', 'oid') THEN 'integer'
            WHEN base IN ('numeric', 'money') THEN 'decimal'
            WHEN base IN ('float4', 'float8') THEN 'float'
            WHEN base = 'bool' OR (base = 'bit' AND modifier = 1) THEN 'boolean'
            WHEN base IN ('bit', 'varbit') THEN 'bits'
            WHEN base = 'bytea' THEN 'hex'
            WHEN base IN ('json', 'jsonb') THEN 'json'
            WHEN base = 'timestamptz' THEN 'zoned'
            WHEN base IN ('date', 'time', 'timestamp') THEN base
            WHEN typtype = 'e' OR typname IN ('text', 'varchar', 'bpchar', 'name', 'char', 'citext')
            THEN 'text'
            ELSE 'literal' END,
       CASE WHEN base = 'varchar' AND modifier >= 4 THEN modifier - 4
            WHEN base IN ('bit', 'varbit') AND modifier > 0 THEN modifier
            WHEN base = 'name' THEN 63 END,
       CASE WHEN base = 'numeric' AND modifier >= 4 THEN (((modifier - 4) & 2047) # 1024) - 1024
            WHEN base = 'money' THEN scale(CAST(CAST(0 AS money) AS numeric))
            WHEN base IN ('time', 'timetz', 'timestamp', 'timestamptz', 'interval')
            THEN least(modifier & 65535, 6) END,
       (SELECT array_position(parts, CAST(a.attnum AS int2)) FROM key),
       concat_ws(',',
           CASE WHEN attgenerated <> '' THEN 'generated' END,
           CASE base WHEN 'name' THEN 'bytes' WHEN 'char' THEN 'one byte' WHEN 'float4' THEN 'single'
                     WHEN 'oid' THEN 'unsigned' WHEN 'bit' THEN 'fixed width' WHEN 'uuid' THEN 'uuid'
                     WHEN 'timetz' THEN 'zoned time' WHEN 'interval' THEN 'interval' WHEN 'bpchar' THEN 'padded'
                     WHEN 'json' THEN 'valid json' WHEN 'jsonb' THEN 'valid json,merges keys'
                     WHEN 'money' THEN 'money,finite,no load' END,
           CASE WHEN base ~ '^_?(tsvector|tsquery|jsonpath)$' OR (base = '' AND typtype <> 'e')
                THEN 'syntax errors' END,
           CASE WHEN base = 'cid' THEN 'xid' WHEN base = 'tsvector' THEN base
                WHEN base ~ '^(int4|int8|date)(multi)?range$' THEN 'discrete range'
                WHEN typtype = 'b' AND typname IN ('hstore', 'seg', 'halfvec', 'sparsevec', 'xid', 'xid8', 'cidr')
                THEN typname::text END,
           CASE WHEN is_array THEN 'array' WHEN typtype = 'c' THEN 'record' END,
           CASE WHEN is_array THEN (
               SELECT 'number array' FROM pg_type WHERE oid = typed.typelem AND typcategory = 'N') END,
           -- The type modifier has a bit for each field that an interval stores.
           CASE WHEN base <> 'interval' OR modifier >> 16 & 4096 > 0 THEN NULL
                WHEN modifier >> 16 & 2048 > 0 THEN 'YMWDHm' WHEN modifier >> 16 & 1024 > 0 THEN 'YMWDH'
                WHEN modifier >> 16 & 8 > 0 THEN 'YMWD' WHEN modifier >> 16 & 2 > 0 THEN 'YM' ELSE 'Y' END,
           CASE WHEN NOT is_array AND base NOT IN ('', 'box', 'int2vector', 'oidvector') AND typtype <> 'c'
                THEN 'scalar' END,
           CASE WHEN attnotnull THEN 'not null' END,
           CASE WHEN attidentity = 'a' THEN 'fixed' END,
           CASE WHEN attnotnull AND NOT (attidentity <> '' OR atthasdef OR has_default)
                THEN 'required' END,
           -- From PostgreSQL 18, NOT NULL can be NOT VALID.
           (SELECT 'null' FROM pg_constraint
            WHERE conrelid = attrelid AND contype = 'n' AND NOT convalidated AND conkey[1] = attnum),
           -- A column or domain default that uses a sequence, or that may use one inside a function.
           CASE WHEN atthasdef OR has_default THEN (
               SELECT 'counter' FROM pg_depend
               WHERE (classid = 'pg_attrdef'::regclass AND objid = (
                          SELECT oid FROM pg_attrdef WHERE adrelid = attrelid AND adnum = a.attnum)
                      OR classid = 'pg_type'::regclass AND objid = atttypid)
                 AND deptype = 'n' AND (refclassid = 'pg_class'::regclass OR refclassid = 'pg_proc'::regclass
                     AND (SELECT provolatile FROM pg_proc WHERE oid = refobjid) = 'v') LIMIT 1) END,
           CASE WHEN NOT has_sequence_privilege(seqrelid, 'USAGE') THEN 'sequence denied' END,
           CASE WHEN attlen = -1 AND (base NOT IN ('varchar', 'bpchar', 'numeric')
                                      OR modifier < 0 OR (base <> 'numeric' AND modifier > 259))
                THEN 'long,size as read' END,
           CASE WHEN base IN ('text', 'varchar', 'bytea') THEN 'has prefix' END),
       -- The text format of money depends on the server's locale, but that of numeric does not.
       CASE WHEN base = 'money' THEN 'CAST(CAST({value} AS numeric) AS text)'
            -- psqlODBC reformats recognized types, and loses time zones, "BC" and infinity.
            WHEN NOT {as_text} THEN NULL
            WHEN base = 'inet' THEN 'CAST(textin(inet_out({value})) AS text)'
            WHEN base NOT IN ('int2', 'int4', 'int8', 'text', 'varchar', 'bpchar')
            THEN 'CAST({value} AS text)' END,
       CASE WHEN base = 'money' THEN 'CAST(CAST({value} AS numeric) AS money)'
            WHEN {as_text} THEN 'CAST(CAST({value} AS text) AS ' || cast_type || ')' END,
       CASE WHEN base = 'money' THEN 'numeric' ELSE cast_type END,
       coalesce((SELECT collname::text FROM pg_collation
                 WHERE oid = attcollation AND NOT collisdeterministic),
                CASE typname WHEN 'citext' THEN 'citext' WHEN 'bpchar' THEN 'rtrim' END),
       -- For the types that are omitted here, the server stores each element exactly or fails.
       CASE WHEN base IN ('_int2', '_int4', '_int8', '_text', '_uuid', '_box', 'int4range', 'int8range')
            THEN NULL
            WHEN is_array THEN concat_ws(',', 0, typelem, modifier)
            WHEN typtype = 'c' THEN typrelid::text
            -- The catalog column for a multirange exists since PostgreSQL 14.
            WHEN typtype IN ('r', 'm') THEN (
                SELECT concat_ws(',', 0, rngsubtype, -1) FROM pg_range r
                WHERE type::text IN (rngtypid::text, to_jsonb(r) ->> 'rngmultitypid'))
            WHEN base IN ('point', 'line', 'lseg', 'box', 'path', 'polygon', 'circle') THEN '0,701,-1'
            WHEN typname = 'cube' AND typtype = 'b' THEN '0,701,-1'
            WHEN typname = 'vector' AND typtype = 'b' THEN '0,700,-1' END,
       CAST(CAST(seqrelid AS regclass) AS text), seqmin || ',' || seqmax,
       CASE WHEN base = '' THEN cast_type ELSE format_type(type, modifier) END
FROM attribute a JOIN typed USING (attnum)
LEFT JOIN pg_sequence ON NOT seqcycle AND seqrelid = CASE
    WHEN attidentity <> '' THEN (
        SELECT objid FROM pg_depend
        WHERE refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum
          AND classid = 'pg_class'::regclass AND deptype = 'i' LIMIT 1)
    WHEN atthasdef AND base IN ('int2', 'int4', 'int8', 'numeric') THEN (
        SELECT refobjid FROM pg_attrdef d
        JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid AND deptype = 'n'
        WHERE adrelid = attrelid AND adnum = attnum AND pg_get_expr(adbin, adrelid) ~ '^nextval[(].*::regclass[)]$'
        LIMIT 1) END
ORDER BY attnum

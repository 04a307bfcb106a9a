-- A column of every built-in type, with awkward values, and a row of NULLs.
CREATE TYPE colour AS ENUM ('red', 'dark green');
CREATE TYPE pair AS (n int, label text, at timestamptz);
CREATE DOMAIN price AS numeric(6, 2) CHECK (VALUE >= 0);
CREATE DOMAIN prices AS price[];

CREATE TABLE everything AS
SELECT n AS id, true AS a_bool, '\x00ff5c'::bytea AS a_bytea, 'q'::"char" AS a_char,
       'a name'::name AS a_name, '-9223372036854775808'::int8 AS an_int8, 32767::int2 AS an_int2,
       E'tab\t "quote" \\N \\. line\r\n😀'::text AS a_text, 4294967295::oid AS an_oid,
       '(1,2)'::tid AS a_tid, '7'::xid AS an_xid, '8'::xid8 AS an_xid8, '9'::cid AS a_cid,
       '{"b": 1.10, "a": "\u00e9", "b": []}'::json AS a_json, 'null'::jsonb AS a_jsonb,
       '"text"'::jsonb AS a_json_string, '$.a[*] ? (@ > 1)'::jsonpath AS a_jsonpath,
       'text <b>and</b> markup'::xml AS an_xml, '(0.1,2)'::point AS a_point,
       '[(0,0),(1,1)]'::lseg AS an_lseg, '((0,0),(1,1))'::path AS a_path,
       '(1,1),(0,0)'::box AS a_box, '((0,0),(1,1),(2,0))'::polygon AS a_polygon,
       '{1,2,3}'::line AS a_line, '<(0,0),1>'::circle AS a_circle, 1.1::float4 AS a_float4,
       (ARRAY['-0', 'NaN', 'Infinity', '5e-324', '0.30000000000000004'])[n % 5 + 1]::float8 AS a_float8,
       (ARRAY['1.10', 'NaN', '-Infinity', repeat('9', 50) || '.5', '1e-30'])[n % 5 + 1]::numeric AS a_numeric,
       '08:00:2b:01:02:03'::macaddr AS a_macaddr, '08:00:2b:01:02:03:04:05'::macaddr8 AS a_macaddr8,
       '::1/64'::inet AS an_inet, '10.1.0.0/16'::cidr AS a_cidr, 'ab'::char(5) AS a_bpchar,
       'ab '::varchar(3) AS a_varchar,
       (ARRAY['2027-03-04', 'infinity', '4713-01-01 BC', '5874897-12-31', '0001-01-01 BC'])[n % 5 + 1]::date AS a_date,
       '24:00'::time AS a_time, '01:02:03.456+05:45'::timetz AS a_timetz,
       (ARRAY['2027-03-04 05:06:07.000008', '-infinity', '0044-03-15 12:00 BC'])[n % 3 + 1]::timestamp AS a_timestamp,
       (ARRAY['2027-12-31 23:59:59.999999Z', '1850-01-01 00:00Z', '0001-01-01 00:00Z BC',
              '20000-02-29 00:00Z'])[n % 4 + 1]::timestamptz AS a_timestamptz,
       '1 year -2 days -03:00:00.5'::interval AS an_interval, B'101'::bit(3) AS a_bit,
       B'0'::bit(1) AS one_bit, B''::varbit AS a_varbit, md5(n::text)::uuid AS a_uuid,
       '1/AB'::pg_lsn AS an_lsn, 'cat:1A dog'::tsvector AS a_tsvector, 'a & !b'::tsquery AS a_tsquery,
       '10:20:15'::txid_snapshot AS a_txid_snapshot, '10:20:15'::pg_snapshot AS a_snapshot,
       'pg_class'::regclass AS a_regclass,
       '[1,5)'::int4range AS r1, 'empty'::int8range AS r2, '(1.5,)'::numrange AS r3,
       '[2027-03-04,2027-04-03)'::daterange AS r4, '[2027-03-04 05:06,)'::tsrange AS r5,
       '["0100-01-01 00:00Z BC","2027-03-04 05:06Z"]'::tstzrange AS r6,
       '{[1,2),[5,6)}'::int4multirange AS m1, '{}'::int8multirange AS m2,
       '{[1,2]}'::nummultirange AS m3, '{[2027-03-04,)}'::datemultirange AS m4,
       '{[2027-03-04,)}'::tsmultirange AS m5, '{[2027-03-04 00:00Z,)}'::tstzmultirange AS m6,
       '[0:1]={7,NULL}'::int[] AS bounds, '{{a,"b c"},{"NULL",NULL}}'::text[] AS grid,
       ARRAY['[1]'::jsonb, 'null'] AS documents, ARRAY['\x5c00'::bytea] AS blobs,
       ARRAY['[2027-03-04 05:06Z,)'::tstzrange] AS ranges, '1 2'::int2vector AS a_vector,
       'dark green'::colour AS an_enum, (1, 'a, "b"', '2027-03-04 05:06Z')::pair AS a_composite,
       1.5::price AS a_domain, '{1.25}'::prices AS a_domain_array
FROM generate_series(1, 40) n;

ALTER TABLE everything ADD a_money money;
UPDATE everything SET a_money = -92233720368547758.08 WHERE id % 2 = 0;
INSERT INTO everything (id) VALUES (0);

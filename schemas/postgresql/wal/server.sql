-- Selects an error text and its fix if this role cannot read the write-ahead log of this server.
SELECT problem, fix FROM (VALUES
    (current_setting('server_version_num')::integer < 150000,
     '--capture wal needs PostgreSQL 15 or later', 'use --capture triggers'),
    -- From PostgreSQL 19, a server at the level "replica" raises its level for a logical slot.
    (current_setting('wal_level') <> 'logical'
         AND (current_setting('wal_level') = 'minimal' OR current_setting('effective_wal_level', true) IS NULL),
     concat('--capture wal needs wal_level = logical, and the server has ', current_setting('wal_level')),
     'run ALTER SYSTEM SET wal_level = logical and restart PostgreSQL, or use --capture triggers'),
    -- Amazon RDS grants replication through a role.
    ((SELECT NOT (rolsuper OR rolreplication) FROM pg_roles WHERE rolname = current_user)
         AND pg_has_role(to_regrole('rds_replication'), 'USAGE') IS NOT TRUE,
     concat('role ', quote_ident(current_user), ' may not read the write-ahead log'),
     concat('run: ALTER ROLE ', quote_ident(current_user), ' REPLICATION')),
    ((SELECT NOT pg_has_role(pubowner, 'USAGE') FROM pg_publication WHERE pubname = '{log_name}'),
     'publication {log_name} belongs to another role', 'run the sync as the role that installed it'),
    (NOT has_database_privilege(current_database(), 'CREATE')
         AND NOT EXISTS (SELECT FROM pg_publication WHERE pubname = '{log_name}'),
     concat('role ', quote_ident(current_user), ' may not create a publication'),
     format('run: GRANT CREATE ON DATABASE %I TO %I', current_database(), current_user)),
    (EXISTS (SELECT FROM regexp_matches(current_setting('synchronous_standby_names'), '"([^"]*)"|([^\s,()"]+)', 'g') AS name
             WHERE lower(coalesce(name[1], name[2])) IN ('*', lower(current_setting('application_name')))),
     'synchronous_standby_names matches the sync, so commits could wait for qbridge in place of a standby',
     'list the standbys by name in synchronous_standby_names, or use --capture triggers')
) refusal (applies, problem, fix)
WHERE applies

-- A sync of any table in this schema reads the bindings, and may run as another role.
GRANT SELECT ON {table} TO PUBLIC

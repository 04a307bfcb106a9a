-- Lets any run find the registry.
COMMENT ON PUBLICATION {log_name} IS E'{schema_literal}'

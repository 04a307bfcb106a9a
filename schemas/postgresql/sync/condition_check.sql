-- Fails unless the condition is immutable.
CREATE INDEX ON pg_temp.{quoted_name} ((1)) WHERE {condition}

-- The only privileges that writers need: lastval() reads the sequence, and these functions run with the
-- invoker's privileges.
GRANT SELECT ON SEQUENCE {log}_last TO PUBLIC

GRANT EXECUTE ON FUNCTION {log}_count, {log}_note() TO PUBLIC

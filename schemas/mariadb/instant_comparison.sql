-- Compares a TIMESTAMP {column} with the UTC time {value} exactly, in any session's time zone.
UNIX_TIMESTAMP({column}) * 1000000 {operator} TIMESTAMPDIFF(MICROSECOND, TIMESTAMP'1970-01-01 00:00:00', TIMESTAMP'{value}')

-- A predicate that can use an index, and that is true for every value of a TIMESTAMP {column} at or
-- after the UTC time {value}. The server compares local times, which repeat when daylight saving ends.
{column} >= LEAST(CONVERT_TZ(TIMESTAMP'{value}', '+00:00', @@time_zone),
    CONVERT_TZ(TIMESTAMP'{value}' + INTERVAL 3 HOUR, '+00:00', @@time_zone) - INTERVAL 3 HOUR)

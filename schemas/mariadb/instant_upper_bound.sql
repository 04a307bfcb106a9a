-- Like instant_lower_bound.sql, for every value at or before {value}.
{column} <= GREATEST(CONVERT_TZ(TIMESTAMP'{value}', '+00:00', @@time_zone),
    CONVERT_TZ(TIMESTAMP'{value}' - INTERVAL 3 HOUR, '+00:00', @@time_zone) + INTERVAL 3 HOUR)

-- Columns: the next value of {sequence} after those that the server has cached, its increment
SELECT next_not_cached_value, increment FROM {sequence}

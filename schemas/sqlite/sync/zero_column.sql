-- The column has no affinity, and so keeps the sign of a zero. See source/zero_signs.h.
ALTER TABLE {log} ADD {column}

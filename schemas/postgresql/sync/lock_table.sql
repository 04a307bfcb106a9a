-- Also locks the partitions.
LOCK TABLE {table} IN ACCESS EXCLUSIVE MODE

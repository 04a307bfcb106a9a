-- For snapshot_packed.sql. The increment reserves a sequence number for each row in a packed row.
auto_increment_increment = 100, auto_increment_offset = 1, group_concat_max_len = 56000

-- Selects the session variables on which the value of a condition can depend, as assignments.
SELECT CONCAT('time_zone = ', QUOTE(@@time_zone), ', div_precision_increment = ', @@div_precision_increment,
              ', sql_mode = ', QUOTE(@@sql_mode), ', default_regex_flags = ', QUOTE(@@default_regex_flags),
              ', default_week_format = ', @@default_week_format, ', lc_time_names = ', QUOTE(@@lc_time_names))

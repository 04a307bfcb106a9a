ALTER PUBLICATION {log_name} SET ({options})

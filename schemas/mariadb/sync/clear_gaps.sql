DELETE g FROM {log}_gap g JOIN {registry} c ON c.id = g.capture
WHERE c.log = {:log_name} AND c.source = {:table}

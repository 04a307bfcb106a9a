DROP TABLE IF EXISTS {log}, {log}_gap, {log}_active

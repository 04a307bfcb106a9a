-- Columns: the triggers that a change of the table would fire, other than a sync's, or NULL; traits
SELECT group_concat(iif(name GLOB 'qbridge_log_*', NULL, 'trigger "' || name || '"'), ' or '),
       iif(max(name GLOB 'qbridge_log_*'), 'captured', NULL)
FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = {:name} COLLATE NOCASE

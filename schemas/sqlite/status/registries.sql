-- Selects the schema of the registry, if there is one.
SELECT 'main' FROM sqlite_master WHERE type = 'table' AND name = 'qbridge_capture'

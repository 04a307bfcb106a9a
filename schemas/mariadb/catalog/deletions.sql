-- A counter of the rows that this session's statements and triggers have deleted, in any table.
SHOW SESSION STATUS LIKE 'Handler_delete'

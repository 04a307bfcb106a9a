-- Changes with the table's columns.
SELECT group_concat(quote(name) || quote(type) || "notnull" || pk || hidden) FROM pragma_table_xinfo({:name})

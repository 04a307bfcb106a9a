-- Selects the search path, under which --where and the catalog's type names are resolved.
SELECT pg_catalog.current_setting('search_path')

-- Tables are added later, one by one.
CREATE PUBLICATION {log_name} WITH ({options})

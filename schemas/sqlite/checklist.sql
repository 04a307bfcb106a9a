-- A collector's want-list: the table that the examples move.
CREATE TABLE checklist (
    description varchar(255) NOT NULL PRIMARY KEY,
    wanted      boolean NOT NULL DEFAULT true
);

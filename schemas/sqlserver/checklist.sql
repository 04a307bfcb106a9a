-- A collector's want-list: the table that the examples move.
CREATE TABLE checklist (
    description nvarchar(255) NOT NULL PRIMARY KEY,
    wanted      bit NOT NULL DEFAULT 1
);

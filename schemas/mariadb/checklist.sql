-- A collector's want-list: the table that the examples move.
CREATE TABLE checklist (
    description varchar(255) NOT NULL PRIMARY KEY,
    wanted      bit(1) NOT NULL DEFAULT 1
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

-- Holds the old row while a trigger evaluates --where, since the columns of OLD have no affinity.
CREATE TABLE {trigger}_old ({column_definitions})

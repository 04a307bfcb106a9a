-- The end of snapshot_packed.sql. Before MariaDB 10.6 it fails, and the snapshot continues without packing.
 GROUP BY ROWNUM() DIV 100

DROP TABLE IF EXISTS sales; CREATE TABLE sales AS SELECT 1 AS n, date '{{ macros.ds_add(ds, -1) }}' AS day

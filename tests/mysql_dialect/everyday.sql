-- What an analyst writes, one to a line, over the table in differential.py. It was written by a model.
-- x is an amount, y a rate, i and n are quantities, ts is when it was paid, d a date, s a name and j a JSON document.
-- After a line's ` -- ` stands how MySQL is asked, where it would stop over collations or an unsigned year.

-- Money, tax and percentages
ROUND(x * 1.19, 2)
ROUND(x / 1.19, 2)
x - ROUND(x / 1.19, 2)
ROUND(x - x / (1 + y), 2)
ROUND(x * (1 - y), 2)
x * i * (1 - COALESCE(y, 0))
ROUND(x * i * (1 - y / 100) * 1.07, 2)
x / NULLIF(i, 0)
ROUND(100 * (x - y) / NULLIF(x, 0), 1)
100.0 * n / NULLIF(i, 0)
(x - y) / x * 100
x / 1.19 / NULLIF(n, 0)
ROUND((x / NULLIF(y, 0) - 1) * 100, 2)
(x / y - 1) / n * 100
ROUND(x * 20) / 20
CEIL(x) - 0.01
FLOOR(x / 10) * 10
CAST(ROUND(x * 100) AS SIGNED)
CAST(i / 100 AS DECIMAL(10,2))
TRUNCATE(x * y, 2)
ABS(x - y) > 0.005
GREATEST(x - 5, 0)
LEAST(x * 0.1, 50)
x / GREATEST(n, 1)
IFNULL(x, 0) + IFNULL(y, 0)
SIGN(x) * ROUND(ABS(x), 1)
i DIV 12
i MOD 12
x % 1 = 0
ROUND(x * POW(1.05, n), 2)
ROUND(POW(ABS(x) / 100, 1 / 3) - 1, 4)
ROUND(LN(1 + ABS(x)), 3)
ROUND(f * x, 2)
CONCAT('$', FORMAT(x, 2))
CONCAT(ROUND(y * 100, 1), '%')
CONCAT(FORMAT(100 * n / NULLIF(i, 0), 1), ' %')
REPLACE(CAST(x AS CHAR), '.', ',')
CAST(REPLACE(digits, ',', '') AS DECIMAL(10,2))
CAST(REGEXP_REPLACE(CONCAT('$', x), '[^0-9.-]', '') AS DECIMAL(12,2))
ROUND(x, n)
INTERVAL(x, 0, 10, 100)
ROUND(6371 * ACOS(LEAST(1, COS(RADIANS(y)) * COS(RADIANS(48.1)) + SIN(RADIANS(y)) * SIN(RADIANS(48.1)))), 1)

-- Dates, weeks and times
DATE(ts)
YEAR(ts) * 100 + MONTH(ts)
DATE_FORMAT(ts, '%Y-%m')
DATE_FORMAT(ts, '%Y-%m-01')
DATE_FORMAT(ts, '%Y-%m-%d %H:00:00')
DATE_FORMAT(d, '%b %Y')
DATE_FORMAT(d, '%x-W%v')
CAST(DATE_FORMAT(d, '%Y%m%d') AS UNSIGNED)
DATE_FORMAT(d, '%Y%m%d') + 0
d + 0
CONCAT(YEAR(d), '-Q', QUARTER(d))
CONCAT(YEAR(d), '-', LPAD(MONTH(d), 2, '0'))
YEARWEEK(ts, 1)
WEEK(d, 3)
DATE_SUB(d, INTERVAL WEEKDAY(d) DAY)
DATE_ADD(DATE(ts), INTERVAL 1 - DAYOFWEEK(ts) DAY)
SUBDATE(d, DAYOFMONTH(d) - 1)
LAST_DAY(d - INTERVAL 1 MONTH) + INTERVAL 1 DAY
MAKEDATE(YEAR(d), 1) + INTERVAL QUARTER(d) - 1 QUARTER
STR_TO_DATE(CONCAT(YEARWEEK(d, 3), ' Monday'), '%x%v %W')
FROM_DAYS(TO_DAYS(d) - MOD(TO_DAYS(d) - 2, 7))
DAY(LAST_DAY(d))
DAYOFWEEK(ts) IN (1, 7)
DAYNAME(ts) IN ('Saturday', 'Sunday')
LEFT(MONTHNAME(d), 3)
YEAR(d + INTERVAL 6 MONTH)
IF(MONTH(d) >= 4, YEAR(d), YEAR(d) - 1)
CEIL(DAY(d) / 7)
DATEDIFF(ts, d)
FLOOR(DATEDIFF('2025-01-01', d) / 365.25)
TIMESTAMPDIFF(YEAR, d, '2025-06-30')
TIMESTAMPDIFF(MINUTE, d, ts) / 60
PERIOD_DIFF(DATE_FORMAT(ts, '%Y%m'), DATE_FORMAT(d, '%Y%m'))
(YEAR(ts) - YEAR(d)) * 12 + MONTH(ts) - MONTH(d) -- (YEAR(ts) * 1.0 - YEAR(d)) * 12 + MONTH(ts) - MONTH(d)
EXTRACT(YEAR_MONTH FROM ts)
ts >= '2024-01-01' AND ts < '2025-01-01'
ts BETWEEN d AND d + INTERVAL 30 DAY
DATE(ts) = d
ts < COALESCE(d, '9999-12-31')
DATEDIFF(COALESCE(d, '2025-01-01'), ts)
LEAST(d, DATE(ts))
d - INTERVAL 364 DAY
DATE(ts - INTERVAL 4 HOUR)
HOUR(ts) BETWEEN 11 AND 14
HOUR(ts) * 60 + MINUTE(ts)
TIME(ts) BETWEEN '09:00:00' AND '17:30:00'
TIME(ts) >= '18:00'
TIME_FORMAT(ts, '%H:%i')
SEC_TO_TIME(FLOOR(TIME_TO_SEC(ts) / 900) * 900)
FROM_UNIXTIME(UNIX_TIMESTAMP(ts) DIV 300 * 300)
DATE(FROM_UNIXTIME(1700000000000 / 1000 + i))
TIME_TO_SEC(TIMEDIFF(ts, '2024-03-01 00:00:00')) / 3600
STR_TO_DATE(day_text, '%Y-%m-%d')
CAST(day_text AS DATE)
DATE(CONCAT(YEAR(d), '-01-01'))
CONVERT_TZ(TIMESTAMP(d, '12:00:00'), 'Europe/Berlin', 'UTC')
LEFT(d, 7)
d LIKE '2024-%'
CAST(YEAR(d) AS CHAR)

-- Text
TRIM(LOWER(s))
UPPER(LEFT(s, 1))
CONCAT(UPPER(LEFT(s, 1)), LOWER(SUBSTRING(s, 2)))
CONCAT_WS(' ', s, NULLIF(t, ''))
COALESCE(NULLIF(TRIM(s), ''), 'unknown')
SUBSTRING_INDEX(s, ' ', 1)
SUBSTRING_INDEX(SUBSTRING_INDEX(s, ',', 2), ',', -1)
SUBSTRING(s, LOCATE('_', s) + 1)
LEFT(s, INSTR(s, '.') - 1)
LENGTH(s) - LENGTH(REPLACE(s, ',', '')) + 1
LPAD(id, 6, '0')
CONCAT('SKU-', RIGHT(CONCAT('0000', id), 4))
TRIM(LEADING '0' FROM digits)
CONCAT(LEFT(s, 1), REPEAT('*', CHAR_LENGTH(s) - 1))
s LIKE '%tea%'
LOWER(s) NOT LIKE 't%'
digits REGEXP '^[0-9]+$'
s RLIKE '^[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\\.[A-Za-z]{2,}$'
REGEXP_REPLACE(s, '[^0-9]', '')
REGEXP_REPLACE(TRIM(s), '\\s+', ' ')
REGEXP_SUBSTR(s, '[0-9]+')
IF(digits REGEXP '^[0-9]+$', CAST(digits AS UNSIGNED), NULL)
FIND_IN_SET('b', s) > 0
FIELD(t, 'tea', 'e', 'a')
ELT(WEEKDAY(d) + 1, 'Mo', 'Tu', 'We', 'Th', 'Fr', 'Sa', 'Su')
MD5(CONCAT_WS('|', id, s))
SHA2(LOWER(s), 256)
CRC32(s) % 10
CONV(LEFT(MD5(s), 8), 16, 10) % 100
REVERSE(s)
BINARY s = 'Tea'
s COLLATE utf8mb4_bin = 'Tea'
SOUNDEX(s)

-- JSON
j->>'$.a'
JSON_UNQUOTE(JSON_EXTRACT(j, '$.a')) = 'x' -- CAST(JSON_UNQUOTE(JSON_EXTRACT(j, '$.a')) AS CHAR) = 'x'
j->'$.a' = 'x'
j->'$.n' > 3
CAST(j->>'$.n' AS DECIMAL(10,2)) * 2
COALESCE(j->>'$.a', 'none')
NULLIF(j->>'$.a', 'null') -- NULLIF(CAST(j->>'$.a' AS CHAR), 'null')
CASE j->>'$.a' WHEN 'x' THEN 1 ELSE 0 END -- CASE CAST(j->>'$.a' AS CHAR) WHEN 'x' THEN 1 ELSE 0 END
j->>'$.a.b[0]'
JSON_VALUE(j, '$.n' RETURNING DECIMAL(10,2))
JSON_LENGTH(j, '$.a')
JSON_CONTAINS(j, '"x"', '$.a')
JSON_CONTAINS_PATH(j, 'one', '$.n')
'y' MEMBER OF (j->'$.a')
JSON_VALID(s)
JSON_OBJECT('id', id, 'name', s)
JSON_KEYS(j)
j->'$.a[*]'

-- Choices
CASE WHEN x >= 100 THEN 'high' WHEN x >= 10 THEN 'medium' ELSE 'low' END
CASE n WHEN 1 THEN 'new' WHEN 2 THEN 'paid' ELSE 'other' END
CASE WHEN i > 0 THEN x / i ELSE 0 END
CASE WHEN b THEN -x ELSE x END
x * CASE WHEN n = 1 THEN 0.07 WHEN n = 2 THEN 0.19 ELSE 0 END
x / IF(b, 1.19, 1)
IF(s IS NULL OR s = '', 'n/a', s)
(x > 0) + (i > 0)
NOT (x <=> y)
n NOT IN (1, 2) OR n IS NULL
CONCAT(FLOOR(i / 10) * 10, '-', FLOOR(i / 10) * 10 + 9)

-- Aggregates
SELECT COUNT(*), COUNT(DISTINCT n), SUM(x), AVG(x), MIN(d), MAX(ts) FROM awkward
SELECT b, SUM(x) / COUNT(DISTINCT n) FROM awkward GROUP BY b ORDER BY b
SELECT b, ROUND(SUM(x * i) / NULLIF(SUM(i), 0), 2) FROM awkward GROUP BY 1 ORDER BY 1
SELECT SUM(CASE WHEN x < 0 THEN -x ELSE 0 END) / SUM(ABS(x)) * 100 FROM awkward
SELECT ROUND(100 * SUM(x > 0) / COUNT(*), 1), AVG(b) FROM awkward
SELECT COUNT(CASE WHEN b THEN 1 END), COUNT(DISTINCT IF(x > 0, n, NULL)) FROM awkward
SELECT SUM(IF(YEAR(d) = 2024, x, 0)) / SUM(IF(YEAR(d) = 2023, x, 0)) - 1 FROM awkward
SELECT AVG(x / NULLIF(y, 0)), AVG(x) / AVG(y) FROM awkward
SELECT COALESCE(SUM(x), 0) FROM awkward WHERE id < 0
SELECT ROUND(STDDEV(x) / AVG(x), 3), ROUND(VAR_SAMP(i), 1) FROM awkward
SELECT ROUND(EXP(AVG(LN(x))), 4) FROM awkward WHERE x > 0
SELECT AVG(DATEDIFF(ts, d)), DATEDIFF(MAX(d), MIN(d)) / (COUNT(d) - 1) FROM awkward
SELECT SEC_TO_TIME(AVG(TIME_TO_SEC(ts))) FROM awkward
SELECT DATE_FORMAT(ts, '%Y-%m') AS month, SUM(x) FROM awkward GROUP BY month ORDER BY month
SELECT YEAR(d), QUARTER(d), COUNT(*) FROM awkward GROUP BY YEAR(d), QUARTER(d) ORDER BY 1, 2
SELECT n, SUM(x) AS total FROM awkward GROUP BY n HAVING total > 1 ORDER BY total DESC LIMIT 3
SELECT n FROM awkward GROUP BY n HAVING COUNT(*) > 1 ORDER BY n
SELECT b, GROUP_CONCAT(DISTINCT t ORDER BY t SEPARATOR ', ') FROM awkward GROUP BY b ORDER BY b
SELECT b, SUBSTRING_INDEX(GROUP_CONCAT(id ORDER BY ts DESC), ',', 1) FROM awkward GROUP BY b ORDER BY b
SELECT * FROM (SELECT YEAR(ts) AS y, SUM(i) AS total FROM awkward WHERE ts IS NOT NULL GROUP BY YEAR(ts) WITH ROLLUP) r ORDER BY y
SELECT b, MAX(x > 10), BIT_OR(n > 2) FROM awkward GROUP BY b ORDER BY b
SELECT JSON_ARRAYAGG(id) FROM awkward WHERE id = 1
SELECT DISTINCT DAYNAME(d) AS day FROM awkward ORDER BY day
SELECT id FROM awkward ORDER BY x IS NULL, x DESC LIMIT 5 OFFSET 2

-- Windows
ROW_NUMBER() OVER (PARTITION BY b ORDER BY ts DESC)
DENSE_RANK() OVER (ORDER BY x DESC)
NTILE(4) OVER (ORDER BY x)
ROUND(PERCENT_RANK() OVER (ORDER BY x), 2)
SUM(x) OVER (ORDER BY d, id)
ROUND(100 * x / SUM(x) OVER (), 2)
x / SUM(x) OVER (PARTITION BY b)
SUM(x) OVER (ORDER BY x DESC) / SUM(x) OVER () <= 0.8
ROUND(AVG(x) OVER (ORDER BY d ROWS BETWEEN 6 PRECEDING AND CURRENT ROW), 2)
SUM(x) OVER (ORDER BY d RANGE BETWEEN INTERVAL 29 DAY PRECEDING AND CURRENT ROW)
SUM(x) OVER (ORDER BY d RANGE BETWEEN INTERVAL 11 MONTH PRECEDING AND CURRENT ROW)
COUNT(*) OVER (ORDER BY ts RANGE BETWEEN INTERVAL 1 HOUR PRECEDING AND CURRENT ROW)
x - LAG(x) OVER (ORDER BY d)
ROUND((x / NULLIF(LAG(x) OVER (ORDER BY d), 0) - 1) * 100, 1)
DATEDIFF(d, LAG(d) OVER (PARTITION BY b ORDER BY d))
TIMESTAMPDIFF(MINUTE, LAG(ts) OVER (ORDER BY ts), ts) > 30
LEAD(d, 1, '9999-12-31') OVER (ORDER BY d)
COALESCE(LEAD(d) OVER (ORDER BY d) - INTERVAL 1 DAY, '9999-12-31')
FIRST_VALUE(s) OVER (PARTITION BY b ORDER BY ts)
MIN(DATE(ts)) OVER (PARTITION BY n)
ROUND((x - AVG(x) OVER ()) / STDDEV_POP(x) OVER (), 2)
d - INTERVAL ROW_NUMBER() OVER (ORDER BY d) DAY
SELECT n, SUM(x) / SUM(SUM(x)) OVER (), RANK() OVER (ORDER BY SUM(x) DESC) FROM awkward GROUP BY n ORDER BY n

-- Subqueries, joins and cohorts
SELECT id FROM awkward WHERE x > (SELECT AVG(x) FROM awkward) ORDER BY id
SELECT id FROM awkward a WHERE ts = (SELECT MAX(ts) FROM awkward o WHERE o.b = a.b) ORDER BY id
SELECT id, (SELECT COUNT(*) FROM awkward o WHERE o.n = a.n) FROM awkward a ORDER BY id
SELECT id FROM awkward WHERE (n, ts) IN (SELECT n, MIN(ts) FROM awkward GROUP BY n) ORDER BY id
SELECT id FROM awkward WHERE id NOT IN (SELECT n FROM awkward WHERE n IS NOT NULL) ORDER BY id
SELECT id FROM awkward WHERE x >= ALL (SELECT x FROM awkward WHERE x IS NOT NULL) ORDER BY id
SELECT id FROM awkward a WHERE EXISTS (SELECT 1 FROM awkward o WHERE o.n = a.n AND o.id < a.id) ORDER BY id
SELECT a.id FROM awkward a LEFT JOIN awkward o ON o.n = a.id WHERE o.id IS NULL ORDER BY a.id
SELECT a.id, o.id FROM awkward a JOIN awkward o ON a.ts >= o.d AND a.ts < o.d + INTERVAL 1 MONTH ORDER BY 1, 2
SELECT id FROM (SELECT id, ROW_NUMBER() OVER (PARTITION BY b ORDER BY x DESC) AS k FROM awkward) r WHERE k <= 2 ORDER BY id
SELECT AVG(x) FROM (SELECT x, ROW_NUMBER() OVER (ORDER BY x) k, COUNT(*) OVER () c FROM awkward WHERE x IS NOT NULL) r WHERE k IN (FLOOR((c + 1) / 2), CEIL((c + 1) / 2))
SELECT 'sales' AS kind, SUM(x) FROM awkward WHERE x > 0 UNION ALL SELECT 'refunds', SUM(x) FROM awkward WHERE x < 0 ORDER BY kind
SELECT n FROM awkward EXCEPT SELECT i FROM awkward ORDER BY n
WITH firsts AS (SELECT n, MIN(DATE(ts)) AS first_day FROM awkward GROUP BY n) SELECT DATE_FORMAT(first_day, '%Y-%m') AS cohort, TIMESTAMPDIFF(MONTH, first_day, ts) AS age, COUNT(DISTINCT n) FROM awkward JOIN firsts USING (n) GROUP BY cohort, age ORDER BY cohort, age
WITH years AS (SELECT YEAR(d) AS y, SUM(x) AS total FROM awkward GROUP BY 1) SELECT y, ROUND(100 * (total - LAG(total) OVER w) / LAG(total) OVER w, 1) FROM years WINDOW w AS (ORDER BY y) ORDER BY y
WITH rfm AS (SELECT n, DATEDIFF('2025-01-01', MAX(ts)) r, COUNT(*) k, SUM(x) m FROM awkward GROUP BY n) SELECT n, CONCAT(NTILE(3) OVER (ORDER BY r DESC, n), NTILE(3) OVER (ORDER BY m, n)) FROM rfm ORDER BY n
WITH RECURSIVE days AS (SELECT DATE '2024-02-27' AS day UNION ALL SELECT day + INTERVAL 1 DAY FROM days WHERE day < '2024-03-02') SELECT day, COUNT(id) FROM days LEFT JOIN awkward ON d = day GROUP BY day ORDER BY day
WITH total AS (SELECT SUM(x) AS everything FROM awkward) SELECT b, ROUND(SUM(x) / MAX(everything), 4) FROM awkward CROSS JOIN total GROUP BY b ORDER BY b

CREATE TABLE orders (id TEXT, amount INTEGER, placed TEXT);
INSERT INTO orders SELECT hex(randomblob(4)), abs(random()) % 100, strftime('%Y-%m-%d %H:%M:%f')
    FROM generate_series(1, 500);
DELETE FROM orders WHERE amount < 10;
SELECT * FROM orders ORDER BY random() LIMIT 3;

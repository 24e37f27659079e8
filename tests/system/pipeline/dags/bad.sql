CREATE TEMPORARY VIEW orders USING jdbc OPTIONS (
  url '${env:WAREHOUSE_JDBC_URL}', dbtable 'orders', user '${env:WAREHOUSE_USER}', password r"${env:WAREHOUSE_PASSWORD}"
);

SELECT assert_true(amount < 20, 'an order is too large') FROM orders;
SELECT 1;

CREATE TABLE IF NOT EXISTS users (
  id BIGINT PRIMARY KEY,
  name VARCHAR(100) NOT NULL
);

-- ShardingSphere makes the four tables orders_0 to orders_3 from this one.
CREATE TABLE IF NOT EXISTS orders (
  id BIGINT PRIMARY KEY,
  user_id BIGINT NOT NULL,
  order_number CHAR(25) NOT NULL UNIQUE,
  cents BIGINT NOT NULL,
  KEY (user_id)
);

CREATE TABLE IF NOT EXISTS invoices (
  id BIGINT PRIMARY KEY,
  order_id BIGINT NOT NULL UNIQUE,
  invoice_number CHAR(19) NOT NULL UNIQUE
);

dataSources:
  db:
    dataSourceClassName: com.zaxxer.hikari.HikariDataSource
    jdbcUrl: $${SHOP_DB_URL::jdbc:h2:mem:shop;DB_CLOSE_DELAY=-1;MODE=MySQL;DATABASE_TO_UPPER=false}
    username: $${SHOP_DB_USER::sa}
    password: "$${SHOP_DB_PASSWORD::}"

rules:
  - !SHARDING
    tables:
      orders:
        actualDataNodes: db.orders_${0..3}
        tableStrategy:
          complex:
            shardingColumns: id,user_id
            shardingAlgorithmName: by-gene
    shardingAlgorithms:
      by-gene:
        type: NIVIS
        props:
          generator: orders
          sharding-count: 4
  - !SINGLE
    tables: ["*.*"]

props:
  # Logs the tables that each statement reaches.
  sql-show: $${SHOP_SHOW_SQL::true}

server:
  address: 127.0.0.1

spring:
  datasource:
    driver-class-name: org.apache.shardingsphere.driver.ShardingSphereDriver
    url: jdbc:shardingsphere:classpath:sharding.yaml?placeholder-type=environment
  sql.init.mode: always

nivis:
  # The application's DataSource shards, so the store is named by its own URL.
  store: jdbc:h2:./target/data/ids;DB_CLOSE_ON_EXIT=FALSE
  json.ids-as-strings: true
  generators:
    orders:
      kind: gene
    order-numbers:
      kind: order
      pattern: SO-{yyyy}{MM}{dd}-{HH}{mm}{ss}-{worker:2}{seq:4}
      timezone: Asia/Shanghai
    invoices:
      kind: serial
      pattern: INV-{yyyy}{MM}{dd}-{seq:6}
      timezone: Asia/Shanghai

management.endpoint.health.show-details: always

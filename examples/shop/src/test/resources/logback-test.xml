<!-- The pods of the migration tests would otherwise log every statement. -->
<configuration>
  <root level="off"/>
</configuration>

<!-- CosId logs each refill that callers wait for, which would be timed with it. -->
<configuration>
  <root level="off"/>
</configuration>

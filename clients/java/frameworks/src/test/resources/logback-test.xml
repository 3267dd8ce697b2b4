<!-- The tests read the log through App, and print none of it. -->
<configuration>
  <root level="OFF"/>
  <logger name="dev.nivis" level="INFO"/>
</configuration>

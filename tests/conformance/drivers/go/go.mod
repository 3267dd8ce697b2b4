module driver

go 1.23

require nivis.internal/nivis v0.1.1

replace nivis.internal/nivis => ../../../../clients/go

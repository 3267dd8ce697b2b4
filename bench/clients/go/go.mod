module bench

go 1.23

require (
	github.com/bwmarrin/snowflake v0.3.0
	nivis.internal/nivis v0.1.1
)

replace nivis.internal/nivis => ../../../clients/go

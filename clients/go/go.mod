module nivis.internal/nivis

go 1.23

// Prints an ID of each kind, from the servers in NIVIS_SERVERS.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"nivis.internal/nivis"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	servers := strings.Split(os.Getenv("NIVIS_SERVERS"), ",") // http://ids-1:8080,http://ids-2:8080
	client, err := nivis.Connect(servers, nivis.Options{Token: os.Getenv("NIVIS_TOKEN")})
	if err != nil {
		return err
	}
	defer client.Close()

	id, err := client.Snowflake("snowflake").NextID(ctx)
	if err != nil {
		return err
	}
	gene, err := client.Gene("gene").NextID(ctx, 1000004)
	if err != nil {
		return err
	}
	count, err := client.Segment("segment").NextID(ctx)
	if err != nil {
		return err
	}
	order, err := client.Order("order").NextID(ctx, "42")
	if err != nil {
		return err
	}
	fmt.Printf("%d\n%d\n%d\n%s\n", id, gene, count, order)
	return nil
}

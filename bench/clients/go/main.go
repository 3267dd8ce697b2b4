// Times a Snowflake call of the Go client beside bwmarrin/snowflake, in interleaved rounds.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/bwmarrin/snowflake"
	"nivis.internal/nivis"
)

// A contender fills a slice with IDs, one call for each.
type contender func(ids []int64)

func main() {
	client, err := nivis.Connect([]string{os.Getenv("NIVIS_SERVERS")}, nivis.Options{})
	check(err)
	defer client.Close()
	handle, ctx := client.Snowflake("snowflake"), context.Background()
	node, err := snowflake.NewNode(1)
	check(err)

	ours := func(ids []int64) {
		for i := range ids {
			id, err := handle.NextID(ctx)
			check(err)
			ids[i] = id
		}
	}
	peer := func(ids []int64) {
		for i := range ids {
			ids[i] = node.Generate().Int64()
		}
	}
	ours(make([]int64, 1))

	fmt.Printf("%-24s %10s %12s %7s\n", "Go, ns for each ID", "nivis", "bwmarrin", "ratio")
	compare("bursts of 1,000", 1001, burst(1000), ours, peer)
	compare("one ID every 2 ms", 501, burst(1), ours, peer)
	compare("sustained", 5, sustained, ours, peer)
}

// burst stays far below the layout's 4,096 IDs a millisecond. Its time includes one reading of the clock.
func burst(size int) func(contender) float64 {
	ids := make([]int64, size)
	return func(fill contender) float64 {
		time.Sleep(2 * time.Millisecond)
		return timed(fill, ids)
	}
}

// sustained first uses up the second by which nivis may run ahead of the clock, which the peer cannot
// do. Both are then held to the layout's ceiling, of 244 ns for each ID.
func sustained(fill contender) float64 {
	ids := make([]int64, 2_000_000)
	for began := time.Now(); time.Since(began) < time.Second; {
		fill(ids)
	}
	ns := timed(fill, ids)
	if len(slices.Compact(slices.Sorted(slices.Values(ids)))) != len(ids) {
		log.Fatal("an ID was repeated")
	}
	return ns
}

func timed(fill contender, ids []int64) float64 {
	began := time.Now()
	fill(ids)
	return float64(time.Since(began)) / float64(len(ids))
}

func compare(name string, rounds int, measure func(contender) float64, ours, peer contender) {
	var a, b []float64
	for range rounds {
		a, b = append(a, measure(ours)), append(b, measure(peer))
	}
	slices.Sort(a)
	slices.Sort(b)
	fmt.Printf("%-24s %10.1f %12.1f %7.2f\n", name, a[rounds/2], b[rounds/2], a[rounds/2]/b[rounds/2])
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

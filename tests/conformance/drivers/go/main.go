// Lets the conformance suite drive the Go client, by lines on stdin.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"nivis.internal/nivis"
)

func main() {
	timeoutMs, _ := strconv.Atoi(os.Getenv("NIVIS_TIMEOUT_MS"))
	client, err := nivis.Connect(strings.Split(os.Args[1], ","), nivis.Options{
		Token:   os.Getenv("NIVIS_TOKEN"),
		CAFile:  os.Getenv("NIVIS_CA_FILE"),
		Timeout: time.Duration(timeoutMs) * time.Millisecond,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := append(strings.Fields(lines.Text()), "")
		if words[0] == "close" {
			client.Close()
			fmt.Println("ok")
			continue
		}
		count, _ := strconv.Atoi(words[3])
		threads, _ := strconv.Atoi(words[4])
		answers := make([]string, threads)
		var all sync.WaitGroup
		all.Add(threads)
		for i := range answers {
			go func() {
				defer all.Done()
				answers[i] = take(client, words[1], words[2], words[5], count)
			}()
		}
		all.Wait()
		fmt.Println(strings.Join(answers, "\n"))
	}
}

func take(client *nivis.Client, kind, name, key string, count int) string {
	answer := []byte("ok")
	for range count {
		id, err := next(client, kind, name, key)
		if err != nil {
			return fmt.Sprintf("error %s %s", err.(*nivis.Error).Code, strings.ReplaceAll(err.Error(), "\n", " "))
		}
		answer = fmt.Append(answer, " ", id)
	}
	return string(answer)
}

func next(client *nivis.Client, kind, name, key string) (any, error) {
	ctx := context.Background()
	switch kind {
	case "snowflake":
		return client.Snowflake(name).NextID(ctx)
	case "segment":
		return client.Segment(name).NextID(ctx)
	case "gene":
		number, err := strconv.ParseUint(key, 10, 64)
		if err != nil {
			// In Go it is the compiler that refuses such a key.
			return nil, &nivis.Error{Code: nivis.CodeInvalidInput, Detail: "the key is no uint64: " + key}
		}
		return client.Gene(name).NextID(ctx, number)
	case "order":
		return client.Order(name).NextID(ctx, key)
	case "serial":
		return client.Serial(name).NextID(ctx, key)
	default:
		return client.Generator(name).NextID(ctx, key)
	}
}

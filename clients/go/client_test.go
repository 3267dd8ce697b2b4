package nivis

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	token    = "secret-token"
	patience = time.Minute
)

var ctx = context.Background()

func connect(t *testing.T, options Options, urls ...string) *Client {
	t.Helper()
	client, err := Connect(urls, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func says(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func trickles(w http.ResponseWriter, r *http.Request) {
	io.Copy(io.Discard, r.Body)
	for sleep(r.Context(), 10*ms, nil) {
		fmt.Fprint(w, " ")
		w.(http.Flusher).Flush()
	}
}

func wantError(t *testing.T, err error, code, words string) {
	t.Helper()
	e, ok := err.(*Error)
	if !ok || e.Code != code || !strings.Contains(e.Detail, words) || strings.Contains(e.Detail, "secret") {
		t.Fatalf("want %s with %q, got %#v", code, words, err)
	}
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	for began := time.Now(); !condition(); time.Sleep(ms) {
		if time.Since(began) > patience {
			t.Fatal("the condition never held")
		}
	}
}

func TestBadArgumentsAreRefusedAtOnce(t *testing.T) {
	for url, words := range map[string]string{
		"": "no HTTP", "ids:8080": "no HTTP", "ftp://ids": "no HTTP", "http://": "no HTTP", "http://ids:65536": "no HTTP",
		"http://a:1,http://b:1": "no HTTP", "http://me:secret@ids": "a user", "http://ids?token=secret": "a query",
	} {
		_, err := Connect([]string{url}, Options{})
		wantError(t, err, CodeInvalidInput, words)
	}
	for words, options := range map[string]Options{
		"line break": {Token: token + "\n"}, "5ns": {Timeout: 5}, "absent.pem": {CAFile: "absent.pem"},
		"no certificate": {CAFile: "go.mod"},
	} {
		_, err := Connect([]string{"http://127.0.0.1:8080"}, options)
		wantError(t, err, CodeInvalidInput, words)
	}
	_, err := Connect(nil, Options{})
	wantError(t, err, CodeInvalidInput, "at least one")
	client := connect(t, Options{Timeout: patience}, serve(t, says(500, "")))
	for name, words := range map[string]string{"": "name is empty", strings.Repeat("a", 5000): "5011 bytes"} {
		_, err = client.Snowflake(name).NextID(ctx)
		wantError(t, err, CodeInvalidInput, words)
	}
}

func TestWhatIsNotNivisIsPassedOverAndNeverQuoted(t *testing.T) {
	var urls []string
	for _, handler := range []http.HandlerFunc{
		says(502, "<html>"+token), says(403, "<html>"+token), says(200, "<html>"), says(200, "null"), says(204, ""),
		says(200, `{"type":"window","ids":[]}`), says(200, `{"type":"values","runs":[{"first":"1","count":5}]}`),
		http.RedirectHandler(serve(t, func(http.ResponseWriter, *http.Request) { t.Error("redirected") }), http.StatusTemporaryRedirect).ServeHTTP,
	} {
		url := serve(t, handler)
		urls = append(urls, url)
		_, err := connect(t, Options{Token: token, Timeout: 100 * ms}, url).Snowflake("a").NextID(ctx)
		wantError(t, err, CodeUnavailable, "within 100ms")
	}
	good := serve(t, says(200, `{"type":"values","runs":[{"first":"7","count":9,"increment":1}],"ids":["x"],"new":1}`))
	id, err := connect(t, Options{Timeout: patience}, append(urls, good)...).Segment("a").NextID(ctx)
	text, textErr := connect(t, Options{Timeout: patience}, append(urls, good)...).Serial("a").NextID(ctx, "")
	if id != 7 || text != "x" {
		t.Fatal(id, err, text, textErr)
	}
}

func TestEveryWaitEnds(t *testing.T) {
	url := serve(t, trickles)
	for _, next := range []func(context.Context, *Client) error{
		func(ctx context.Context, c *Client) error { _, err := c.Snowflake("a").NextID(ctx); return err },
		func(ctx context.Context, c *Client) error { _, err := c.Order("a").NextID(ctx, "1"); return err },
	} {
		wantError(t, next(ctx, connect(t, Options{Timeout: 100 * ms}, url)), CodeUnavailable, "no answer")

		client := connect(t, Options{Timeout: time.Hour}, url)
		brief, cancel := context.WithTimeout(ctx, 20*ms)
		if err := next(brief, client); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
		cancel()
		time.AfterFunc(20*ms, client.Close)
		wantError(t, next(ctx, client), CodeClosed, "closed")
	}
}

func TestAPrivateAuthorityAPrefixAndOddNames(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		json.NewEncoder(w).Encode(map[string][]string{"ids": {r.Header.Get("Authorization") + " " + r.RequestURI}})
	}))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "ca.pem")
	os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600)
	client := connect(t, Options{Token: token, CAFile: file, Timeout: patience}, server.URL+"/ids/")
	if got, err := client.Serial("a/é?").NextID(ctx, "b&c"); got != "Bearer secret-token /ids/v1/ids/a%2F%C3%A9%3F?key=b%26c" {
		t.Fatal(got, err)
	}
	if shown := fmt.Sprintf("%+v %#v", client, client.Snowflake("a")); strings.Contains(shown, token) {
		t.Fatal(shown)
	}
}

func TestAStaleWindowIsReplacedAndTheLastIsReleased(t *testing.T) {
	var mu sync.Mutex
	var asked []request
	var borrowed atomic.Int64
	client := connect(t, Options{Timeout: patience}, serve(t, func(w http.ResponseWriter, r *http.Request) {
		var body request
		json.NewDecoder(r.Body).Decode(&body)
		mu.Lock()
		defer mu.Unlock()
		asked = append(asked, body)
		granted := smallTerms()
		granted.MaxLagMs = time.Hour.Milliseconds()
		switch {
		case body.Handle == "" && borrowed.Add(1) == 2:
			granted.Handle, granted.Base, granted.RenewMs = "second", 0x60, granted.MaxLagMs
			granted.CoastFrom, granted.Horizon = 1e7, 2e7
		case body.Handle == granted.Handle && body.LastID != "":
			says(409, `{"code":"stale_grant","detail":"over"}`)(w, r)
			return
		}
		json.NewEncoder(w).Encode(reply{Type: "window", terms: granted})
	}))
	var stale, last int64
	eventually(t, func() (replaced bool) {
		var err error
		stale = last
		if last, err = client.Snowflake("a").NextID(ctx); err != nil {
			t.Fatal(err)
		}
		return last&0xf0 == 0x60
	})
	client.Close()
	mu.Lock()
	defer mu.Unlock()
	claim, release := asked[len(asked)-2], asked[len(asked)-1]
	if claim.LastID != fmt.Sprint(stale) || claim.Nonce == asked[0].Nonce || release.Handle != "second" || release.LastID != fmt.Sprint(last) {
		t.Fatalf("%+v", asked)
	}
}

func TestGoroutinesShareARealGrantAndNoneOutlivesClose(t *testing.T) {
	url := os.Getenv("NIVIS_SERVERS")
	if url == "" {
		t.Skip("run it under scripts/with-lender")
	}
	before := runtime.NumGoroutine()
	client := connect(t, Options{Timeout: patience}, url)
	_, err := client.Snowflake("absent").NextID(ctx)
	wantError(t, err, "not_found", "absent")

	for _, ids := range []*Numbers{client.Snowflake("snowflake"), client.Segment("segment")} {
		taken := make([][]int64, 8)
		var all sync.WaitGroup
		all.Add(len(taken))
		for i := range taken {
			go func() {
				defer all.Done()
				for range 10_000 {
					id, err := ids.NextID(ctx)
					taken[i] = append(taken[i], id)
					if err != nil {
						t.Error(err)
						return
					}
				}
				if !slices.IsSorted(taken[i]) {
					t.Error("a goroutine's IDs fell")
				}
			}()
		}
		all.Wait()
		if distinct := len(slices.Compact(slices.Sorted(slices.Values(slices.Concat(taken...))))); distinct != 80_000 {
			t.Fatal(distinct, "distinct IDs")
		}
	}
	if id, err := client.Gene("gene").NextID(ctx, 1<<64-3); id%128 != 125 {
		t.Fatal(id, err)
	}

	client.Close()
	_, err = client.Segment("segment").NextID(ctx)
	wantError(t, err, CodeClosed, "closed")
	eventually(t, func() bool { return runtime.NumGoroutine() <= before })
}

func TestARefusalIsNotAskedForAgainWithEachValue(t *testing.T) {
	var requests atomic.Int64
	ids := connect(t, Options{Timeout: patience}, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			says(200, `{"type":"values","runs":[{"first":"1","count":400,"increment":1}]}`)(w, r)
		} else {
			says(409, `{"code":"exhausted","detail":"used up"}`)(w, r)
		}
	})).Segment("a")
	began := time.Now()
	for range 400 {
		if _, err := ids.NextID(ctx); err != nil {
			t.Fatal(err)
		}
		time.Sleep(ms)
	}
	if most := 10 + int64(time.Since(began)/(250*ms)); requests.Load() > most {
		t.Fatalf("%d requests, where pauses allow %d", requests.Load(), most)
	}
	_, err := ids.NextID(ctx)
	wantError(t, err, "exhausted", "used up")
}

package nivis

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const (
	maxReplyBytes = 16 << 20
	// More than any name and key need. A server refuses a very long path with no problem object.
	maxPathBytes = 4096
)

var (
	errUnreadable = errors.New("the reply is not one that nivis gives")
	errSilent     = errors.New("no answer")
)

// servers sends each request to the first server that answers it.
type servers struct {
	urls      []string
	token     string
	timeout   time.Duration
	transport *http.Transport
	answered  atomic.Int64 // The index of the last to answer.
}

func newServers(urls []string, options Options) (*servers, error) {
	s := &servers{token: options.Token, timeout: cmp.Or(options.Timeout, 5*time.Second)}
	if len(urls) == 0 {
		return nil, invalid(`the list of servers is empty; give at least one, such as "http://ids-1:8080"`)
	}
	for i, text := range urls {
		text = strings.TrimSpace(text)
		if strings.ContainsAny(text, "@?#") {
			// The URL may hold a secret, so it is not shown.
			return nil, invalid("server %d has a user, a query or a fragment; give only its base URL, and any token in Options", i+1)
		}
		u, err := url.Parse(text)
		if err == nil {
			_, err = strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16)
		}
		if err != nil || u.Hostname() == "" || strings.Contains(u.Host, ",") || (u.Scheme != "http" && u.Scheme != "https") {
			return nil, invalid(`the server %q is no HTTP or HTTPS URL; write it like "http://ids-1:8080"`, text)
		}
		s.urls = append(s.urls, strings.TrimRight(u.String(), "/"))
	}
	if strings.ContainsFunc(s.token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return nil, invalid("the token may hold only printable ASCII; if it was read from a file, trim the line break")
	}
	if s.timeout < time.Millisecond {
		return nil, invalid("the timeout %v is under 1ms; give one like 5 * time.Second", s.timeout)
	}
	trust := cmp.Or(options.TLS.Clone(), &tls.Config{})
	trust.NextProtos = nil // The transport speaks HTTP/1.1, whatever else the caller uses this for.
	if options.CAFile != "" {
		pem, err := os.ReadFile(options.CAFile)
		if err != nil {
			return nil, invalid("cannot read CAFile: %v", err)
		}
		trust.RootCAs = x509.NewCertPool()
		if !trust.RootCAs.AppendCertsFromPEM(pem) {
			return nil, invalid("%q holds no certificate; give the authority's, in PEM form", options.CAFile)
		}
	}
	s.transport = &http.Transport{
		TLSClientConfig:     trust,
		TLSHandshakeTimeout: s.timeout,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     time.Minute,
	}
	return s, nil
}

// round tries each server once, with a new body each time, until read accepts a reply. It returns a
// server's final refusal as an *Error, and otherwise the last failure.
func (s *servers) round(ctx context.Context, path string, body func() request, read func(*reply) error) error {
	if len(path) > maxPathBytes {
		return invalid("the name and key make a path of %d bytes, and %d fit; use shorter ones", len(path), maxPathBytes)
	}
	var failure error
	first := int(s.answered.Load())
	for i := range s.urls {
		at := (first + i) % len(s.urls)
		err := s.attempt(ctx, s.urls[at]+path, body, read)
		if err == nil || refusal(err) != nil {
			s.answered.Store(int64(at))
			return err
		}
		failure = fmt.Errorf("%s: %w", s.urls[at], err)
		if ctx.Err() != nil {
			break
		}
	}
	return failure
}

func (s *servers) attempt(ctx context.Context, url string, body func() request, read func(*reply) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeout/time.Duration(len(s.urls)), errSilent)
	defer cancel()
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body()); err != nil {
			return err
		}
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, url, &content)
	if err != nil {
		return err
	}
	post.Header.Set("Content-Type", "application/json")
	if s.token != "" {
		post.Header.Set("Authorization", "Bearer "+s.token)
	}
	// Unlike an http.Client, the transport follows no redirect.
	response, err := s.transport.RoundTrip(post)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if err != nil {
		return err
	}

	// A body that nivis did not write is never quoted, since a proxy may echo the token in it.
	status, answer, problem := response.StatusCode, new(reply), new(Error)
	if status < 300 && (status == http.StatusNoContent || json.Unmarshal(text, answer) == nil) {
		return read(answer)
	}
	if status < 400 || json.Unmarshal(text, problem) != nil || problem.Code == "" || problem.Detail == "" {
		return fmt.Errorf("HTTP %d: %w", status, errUnreadable)
	}
	// A rate is counted on each server, and fills again.
	if status >= 500 || status == http.StatusTooManyRequests {
		return fmt.Errorf("%s: %s", problem.Code, problem.Detail)
	}
	return problem
}

// refusal returns err if it is a server's final word, and otherwise nil.
func refusal(err error) *Error {
	refused, _ := err.(*Error)
	return refused
}

// backoff is the pause after a failed round. It is jittered, so that clients do not all return at once.
func backoff(earlierFailures int) time.Duration {
	longest := min(20*time.Millisecond<<min(earlierFailures, 6), time.Second)
	return longest - rand.N(longest/4)
}

// sleep waits for a time or for wake, and reports whether the context is still alive.
func sleep(ctx context.Context, pause time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-wake:
	}
	return ctx.Err() == nil
}

package nivis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// How long callers wait for an overdue renewal before they coast.
	renewalGrace = 250 * time.Millisecond
	// A burst can want more than a server will grant yet. This keeps it from asking without pause.
	renewalGap = 10 * time.Millisecond
)

var errAhead = errors.New("its IDs are further ahead of the clock than max_lead allows")

// source issues the IDs of one generator. Callers draw from its run, and take the lock to open the
// next. Only its keeper, a goroutine, asks the servers for grants.
//
// A run is sealed before the grant that it came from is read or changed, so the grant always knows
// its last ID, and nothing is issued from one that was dropped.
type source struct {
	generator
	client  *Client
	born    time.Time
	run     atomic.Pointer[run]
	shards  atomic.Uint64
	started sync.Once
	wake    chan struct{} // It holds a token while the keeper is wanted.

	mu      sync.Mutex
	window  *window
	values  values
	fetches bool
	spare   []run
	lastID  int64         // It is -1 before the first.
	failure error         // Of the keeper's latest round.
	news    chan struct{} // It is closed and replaced after each round.
}

func newSource(client *Client, g generator) *source {
	return &source{generator: g, client: client, born: time.Now(), lastID: -1, wake: make(chan struct{}, 1), news: make(chan struct{})}
}

func (s *source) now() time.Duration { return time.Since(s.born) }

func (s *source) next(ctx context.Context) (int64, error) {
	if r := s.run.Load(); r != nil && (r.until == forever || s.now() < r.until) {
		if id, ok := r.draw(); ok {
			return id, nil
		}
	}
	return s.await(ctx)
}

// await opens a new run and returns its first ID, waiting if it must.
func (s *source) await(ctx context.Context) (int64, error) {
	s.started.Do(func() { s.client.start(s) })
	began, timeout := s.now(), s.client.servers.timeout
	s.mu.Lock()
	defer s.mu.Unlock()
	for now, earlier := began, s.failure; ; now = s.now() {
		if err := s.client.admit(s.name); err != nil {
			return 0, err
		}
		// Another caller may have opened a run while this one waited.
		if r := s.run.Load(); r != nil && now < r.until {
			if id, ok := r.draw(); ok {
				return id, nil
			}
		}
		if s.fetches {
			s.mu.Unlock()
			defer s.mu.Lock()
			return s.fetch(ctx, s.born.Add(began))
		}
		o := s.offer(now)
		if o.Count > 0 {
			s.open(o.span)
		} else if refused := refusal(s.failure); refused != nil && s.failure != earlier && o.wait == forever {
			return 0, refused
		}
		if o.hungry {
			select {
			case s.wake <- struct{}{}:
			default:
			}
		}
		switch {
		case o.Count > 0:
			return o.First, nil
		case ctx.Err() != nil:
			return 0, cancelled(ctx.Err())
		case now-began >= timeout && o.wait != forever:
			return 0, timedOut(s.name, timeout, errAhead)
		case now-began >= timeout:
			return 0, timedOut(s.name, timeout, cmp.Or(s.failure, errSilent))
		}
		news := s.news
		s.mu.Unlock()
		sleep(ctx, min(o.wait, timeout-(now-began)), news)
		s.mu.Lock()
	}
}

func (s *source) fetch(ctx context.Context, began time.Time) (id int64, err error) {
	err = s.client.fetch(ctx, began, s.name, "", func(text string) (err error) {
		id, err = strconv.ParseInt(text, 10, 64)
		return err
	})
	return id, err
}

func (s *source) offer(now time.Duration) offer {
	s.settle()
	if s.window != nil {
		return s.window.offer(now, min(renewalGrace, s.client.servers.timeout/2))
	}
	return s.values.offer(now)
}

// open lets callers draw from a span, after its first ID. A slow caller opens a run with every call,
// so they are allocated in bulk. None is used twice, since a caller may still hold an old one.
func (s *source) open(ids span) {
	if len(s.spare) == 0 {
		s.spare = make([]run, 64)
	}
	r := &s.spare[0]
	s.spare, r.span = s.spare[1:], ids
	r.taken.Store(1)
	s.run.Store(r)
}

// settle seals the run, and tells its grant how much of it was issued.
func (s *source) settle() {
	r := s.run.Swap(nil)
	if r == nil {
		return
	}
	count := r.seal()
	s.lastID = r.id(count - 1)
	if s.window != nil {
		s.window.sequence += count
	} else {
		s.values.issued(count)
	}
}

// keep borrows and renews until the client is closed, and then releases.
func (s *source) keep() {
	life := s.client.life
	defer s.release()
	for idle, failures := forever, 0; sleep(life, idle, s.wake); {
		var err error
		// Only the keeper sets s.window and its terms, so it may read them without the lock.
		if s.window == nil {
			err = s.client.servers.round(life, s.path(""), s.claim, s.accept)
		} else {
			err = s.client.servers.round(life, s.path("/renew"), s.nextTurn, s.extend)
		}
		refused := refusal(err)
		stale := refused != nil && refused.Code == "stale_grant" && s.window != nil
		hasValues := s.report(err, stale)

		switch {
		case stale:
			idle = 0
		case err == nil && s.window != nil:
			sleep(life, renewalGap, nil)
			idle, failures = millis(s.window.RenewMs)-renewalGap, 0
		case refused != nil && hasValues:
			// Each call that draws one of them would otherwise ask again.
			sleep(life, backoff(failures), nil)
			idle, failures = forever, failures+1
		case err == nil, refused != nil && s.window == nil:
			idle, failures = forever, 0
		default:
			sleep(life, backoff(failures), nil)
			idle, failures = 0, failures+1
		}
	}
}

// report tells waiting callers how a round went. Those that are still hungry will say so again.
func (s *source) report(err error, stale bool) (hasValues bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settle()
	if stale {
		s.window, err = nil, nil
	} else if err != nil && s.window != nil {
		s.window.patience = 0
	}
	select {
	case <-s.wake:
	default:
	}
	s.failure = err
	close(s.news)
	s.news = make(chan struct{})
	return s.values.left > 0
}

func (s *source) path(act string) string { return "/v1/grants/" + url.PathEscape(s.name) + act }

func idText(id int64) string {
	if id < 0 {
		return ""
	}
	return strconv.FormatInt(id, 10)
}

func (s *source) claim() request {
	host, _ := os.Hostname()
	nonce := fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settle()
	r := request{Kind: s.kind, Host: cmp.Or(host, "unknown"), PID: os.Getpid(), Nonce: nonce, LastID: idText(s.lastID)}
	if v := s.values; v.arrived > 0 {
		elapsed := (s.now() - v.arrived).Milliseconds()
		r.Drawn, r.ElapsedMs = &v.drawn, &elapsed
		if v.left > 0 {
			// Callers go on drawing while this is under way, and a window must start above them all.
			end := v.spans[len(v.spans)-1]
			r.LastID = idText(end.id(end.Count - 1))
		}
	}
	return r
}

func (s *source) accept(r *reply) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settle()
	switch {
	case s.kind == "gene" && r.Shards == 0:
		return errUnreadable
	case r.isWindow():
		s.window, s.values = newWindow(r.terms, s.now()), values{}
	case r.isValues():
		s.values.add(r, s.now())
	case r.Type == "fetch":
		s.fetches = true
	default:
		return errUnreadable
	}
	s.shards.Store(r.Shards)
	return nil
}

func (s *source) nextTurn() request {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settle()
	s.window.turn++
	return request{Handle: s.window.Handle, Turn: s.window.turn, LastID: idText(s.lastID)}
}

func (s *source) extend(r *reply) error {
	if !r.isWindow() {
		return errUnreadable
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.window.renew(r.terms, s.now())
	return nil
}

// release stops the source for good: once the client is closed, await opens no new run.
func (s *source) release() {
	s.report(closed(), false)
	if s.window != nil {
		// A window that no server takes back lapses by itself.
		_ = s.client.servers.round(context.Background(), s.path("/release"), s.nextTurn, func(*reply) error { return nil })
	}
}

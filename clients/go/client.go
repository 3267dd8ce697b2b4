// Package nivis makes unique IDs inside your process, from grants that a nivis server lends it.
//
// A [Client] and its handles are safe for concurrent use. Every error is an [*Error].
package nivis

import (
	"context"
	"crypto/tls"
	"net/url"
	"sync"
	"time"
)

// Options are the settings of a [Client]. The zero value holds the defaults.
type Options struct {
	// Token is sent to the servers, if it is not empty.
	Token string
	// CAFile names a PEM file of the authorities to trust, in place of the system's.
	CAFile string
	// TLS is for settings beyond CAFile. If both are given, CAFile replaces its RootCAs.
	TLS *tls.Config
	// Timeout bounds each call as a whole, over all its attempts. The default is 5 seconds.
	Timeout time.Duration
}

// Client borrows from the servers of one store. A process needs only one.
type Client struct {
	servers *servers
	life    context.Context // It ends with Close.
	end     context.CancelFunc
	sources sync.Map // From a generator to its *source.

	mu      sync.Mutex // It keeps a keeper from starting while Close waits for the others.
	keepers sync.WaitGroup
}

type generator struct{ kind, name string }

// Connect returns a client of the servers at these base URLs, such as "http://ids-1:8080".
// It checks its arguments, but contacts no server until an ID is needed.
func Connect(urls []string, options Options) (*Client, error) {
	servers, err := newServers(urls, options)
	if err != nil {
		return nil, err
	}
	life, end := context.WithCancel(context.Background())
	return &Client{servers: servers, life: life, end: end}, nil
}

// Close fails every waiting and later call, and gives the borrowed worker ids back. It takes at most
// the timeout, and may be repeated. A worker id that no server takes back is free once its window ends.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.end()
	c.keepers.Wait()
	c.servers.transport.CloseIdleConnections()
}

// Snowflake returns the handle of a generator of the kind "snowflake".
func (c *Client) Snowflake(name string) *Numbers { return (*Numbers)(c.source("snowflake", name)) }

// Segment returns the handle of a counter. Each ID of a strict counter costs a request.
func (c *Client) Segment(name string) *Numbers { return (*Numbers)(c.source("segment", name)) }

// Gene returns the handle of a generator of the kind "gene".
func (c *Client) Gene(name string) *Genes { return (*Genes)(c.source("gene", name)) }

// Order returns the handle of a generator of order numbers.
func (c *Client) Order(name string) *Texts { return c.Generator(name) }

// Serial returns the handle of a generator of serial numbers.
func (c *Client) Serial(name string) *Texts { return c.Generator(name) }

// Generator returns a handle that fetches the IDs of any generator as text.
func (c *Client) Generator(name string) *Texts { return &Texts{c, name} }

// Numbers issues integer IDs from a grant. Its first call borrows one.
type Numbers source

// NextID returns a new ID. The context matters only if the call has to wait.
func (n *Numbers) NextID(ctx context.Context) (int64, error) { return (*source)(n).next(ctx) }

// Genes issues Snowflake IDs that fall on the same shard as a key. Its first call borrows a grant.
type Genes source

// NextID returns a new ID on the shard of key. The context matters only if the call has to wait.
func (g *Genes) NextID(ctx context.Context, key uint64) (int64, error) {
	id, err := (*source)(g).next(ctx)
	if err != nil {
		return 0, err
	}
	shards := g.shards.Load()
	return id + int64((key%shards+shards-uint64(id)%shards)%shards), nil
}

// Texts fetches each ID from a server.
type Texts struct {
	client *Client
	name   string
}

// NextID returns a new ID. The key is empty for a generator that takes none.
func (t *Texts) NextID(ctx context.Context, key string) (string, error) {
	var id string
	err := t.client.fetch(ctx, time.Now(), t.name, key, func(text string) error {
		id = text
		return nil
	})
	return id, err
}

func (c *Client) source(kind, name string) *source {
	key := generator{kind, name}
	found, ok := c.sources.Load(key)
	if !ok {
		found, _ = c.sources.LoadOrStore(key, newSource(c, key))
	}
	return found.(*source)
}

// start runs a source's keeper, unless the client is closed.
func (c *Client) start(s *source) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() == nil {
		c.keepers.Add(1)
		go func() {
			defer c.keepers.Done()
			s.keep()
		}()
	}
}

// admit returns why a call for this name cannot go on, if it cannot.
func (c *Client) admit(name string) error {
	if c.life.Err() != nil {
		return closed()
	}
	if name == "" {
		return invalid(`the generator's name is empty; give one, such as "snowflake"`)
	}
	return nil
}

// fetch gets one ID for a call that began at the given time, and passes it to use.
func (c *Client) fetch(caller context.Context, began time.Time, name, key string, use func(string) error) error {
	if err := c.admit(name); err != nil {
		return err
	}
	ctx, cancel := context.WithDeadlineCause(caller, began.Add(c.servers.timeout), errSilent)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()

	path := "/v1/ids/" + url.PathEscape(name)
	if key != "" {
		path += "?key=" + url.QueryEscape(key)
	}
	read := func(r *reply) error {
		if len(r.IDs) != 1 {
			return errUnreadable
		}
		return use(r.IDs[0])
	}
	var cause error
	for failures := 0; ; failures++ {
		err := c.servers.round(ctx, path, nil, read)
		if err == nil || refusal(err) != nil {
			return err
		}
		if cause == nil || ctx.Err() == nil { // A round that was cut short says less than the one before.
			cause = err
		}
		if sleep(ctx, backoff(failures), nil) {
			continue
		}
		switch {
		case c.life.Err() != nil:
			return closed()
		case caller.Err() != nil:
			return cancelled(caller.Err())
		default:
			return timedOut(name, c.servers.timeout, cause)
		}
	}
}

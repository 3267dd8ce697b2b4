package nivis

import (
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// This file decides which IDs may be issued. It takes no lock and reads no clock: a moment is an
// argument, and is the monotonic time since the source was made.

const forever = time.Duration(math.MaxInt64)

// request is the body of a borrowing, a renewal or a release.
type request struct {
	Kind      string `json:"kind,omitempty"`
	Host      string `json:"host,omitempty"`
	PID       int    `json:"pid,omitempty"`
	Nonce     string `json:"nonce,omitempty"`
	Drawn     *int64 `json:"drawn,omitempty"`
	ElapsedMs *int64 `json:"elapsed_ms,omitempty"`
	Handle    string `json:"handle,omitempty"`
	Turn      int64  `json:"turn,omitempty"`
	LastID    string `json:"last_id,omitempty"`
}

// reply has the fields of every kind of reply.
type reply struct {
	Type string `json:"type"`
	terms
	Runs     []span   `json:"runs"`
	MaxAgeMs *int64   `json:"max_age_ms"`
	Shards   uint64   `json:"shards"`
	IDs      []string `json:"ids"`
}

// terms are what a server says about a window. Times are Unix milliseconds.
type terms struct {
	Handle        string `json:"handle"`
	Now           int64  `json:"now"`
	Start         int64  `json:"start"`
	CoastFrom     int64  `json:"coast_from"`
	Horizon       int64  `json:"horizon"`
	RenewMs       int64  `json:"renew_ms"`
	MaxLeadMs     int64  `json:"max_lead_ms"`
	MaxLagMs      int64  `json:"max_lag_ms"`
	RandomStart   bool   `json:"random_start"`
	Epoch         int64  `json:"epoch"`
	TickMs        int64  `json:"tick_ms"`
	TimeShift     uint8  `json:"time_shift"`
	SequenceShift uint8  `json:"sequence_shift"`
	Sequences     int64  `json:"sequences"`
	Base          int64  `json:"base,string"`
}

func (r *reply) isWindow() bool {
	return r.Type == "window" && r.Handle != "" && r.RenewMs > 0 && r.TickMs > 0 && r.Sequences > 0 &&
		r.TimeShift != r.SequenceShift
}

func (r *reply) isValues() bool {
	for _, s := range r.Runs {
		if s.Count < 1 || s.Increment < 1 {
			return false
		}
	}
	return r.Type == "values" && len(r.Runs) > 0
}

// span is some evenly spaced IDs, which may be issued until a moment.
type span struct {
	First     int64 `json:"first,string"`
	Count     int64 `json:"count"`
	Increment int64 `json:"increment"`
	until     time.Duration
}

func (s *span) id(index int64) int64 { return s.First + index*s.Increment }

// run is the span that callers draw from without a lock. Each add to taken gives its caller an index
// of its own, which is an ID only if it is below Count. The span itself never changes.
type run struct {
	span
	taken atomic.Int64
}

func (r *run) draw() (int64, bool) {
	index := r.taken.Add(1) - 1
	return r.id(index), index < r.Count
}

// seal ends the run, and returns how many of its IDs were issued.
func (r *run) seal() int64 { return min(r.taken.Swap(r.Count), r.Count) }

// offer is what a grant can do for a caller: give some IDs, or have it wait.
type offer struct {
	span
	// Without IDs, the caller asks again after this long. Forever means that only a server can help.
	wait time.Duration
	// A server should be asked now.
	hungry bool
}

// window is a lent worker id, with the first pair of tick and sequence that it has not used.
type window struct {
	terms
	arrived        time.Duration
	tick, sequence int64
	turn           int64
	random         rand.PCG // It is quicker than the shared generator when seldom used.
	// When callers stop waiting for an overdue renewal, and coast. Forever if none has begun to wait.
	patience time.Duration
}

func newWindow(t terms, now time.Duration) *window {
	w := &window{tick: -1}
	w.random.Seed(rand.Uint64(), rand.Uint64())
	w.renew(t, now)
	return w
}

func (w *window) renew(t terms, now time.Duration) { w.terms, w.arrived, w.patience = t, now, forever }

func (w *window) tickOf(ms int64) int64 { return (ms - w.Epoch) / w.TickMs }

// moment is when the window's clock reaches a tick.
func (w *window) moment(tick int64) time.Duration {
	return w.arrived + millis(w.Epoch+tick*w.TickMs-w.Now)
}

// offer gives the rest of a tick. The caller adds to sequence as many IDs as were issued from it.
func (w *window) offer(now, grace time.Duration) offer {
	clock, coast := w.tickOf(w.Now+(now-w.arrived).Milliseconds()), w.tickOf(w.CoastFrom)
	tick, sequence := w.tick, w.sequence
	bursting := sequence == w.Sequences
	if bursting {
		tick, sequence = tick+1, 0
	}
	if due := max(min(clock, coast), w.tickOf(w.Start)); due > tick {
		tick, sequence, bursting = due, 0, false
		if w.RandomStart {
			sequence = int64(w.random.Uint64() % uint64(w.Sequences))
		}
	}

	if tick >= w.tickOf(w.Horizon) || (clock-tick)*w.TickMs > w.MaxLagMs {
		return offer{wait: forever, hungry: true}
	}
	if tick < clock {
		w.patience = min(w.patience, now+grace)
		if now < w.patience {
			return offer{wait: w.patience - now, hungry: true}
		}
	}
	if early := w.moment(tick) - millis(w.MaxLeadMs) - now; bursting && early > 0 {
		return offer{wait: early, hungry: tick >= coast}
	}
	w.tick, w.sequence = tick, sequence
	first := w.Base | tick<<w.TimeShift | sequence<<w.SequenceShift
	rest := span{first, w.Sequences - sequence, 1 << w.SequenceShift, w.moment(max(tick, clock) + 1)}
	return offer{span: rest, hungry: tick >= coast}
}

// values are lent IDs, in the order of their issue.
type values struct {
	spans     []span
	left, low int64
	// How many were issued since the last came, and when that was.
	drawn   int64
	arrived time.Duration
}

func (v *values) add(r *reply, now time.Duration) {
	before := v.left
	for _, s := range r.Runs {
		s.until = forever
		if r.MaxAgeMs != nil {
			s.until = now + millis(*r.MaxAgeMs)
		}
		v.spans = append(v.spans, s)
		v.left += s.Count
	}
	v.low, v.drawn, v.arrived = (v.left-before)/2, 0, now
}

// offer gives the front of the first span. The caller then reports to issued how many it used.
func (v *values) offer(now time.Duration) offer {
	for len(v.spans) > 0 && (v.spans[0].Count == 0 || v.spans[0].until <= now) {
		v.left -= v.spans[0].Count
		v.spans = v.spans[1:]
	}
	if len(v.spans) == 0 {
		return offer{wait: forever, hungry: true}
	}
	// The span is cut so that the ID which leaves only `low` is the first of an offer.
	front, plenty := v.spans[0], v.left-v.low-1
	if plenty > 0 {
		front.Count = min(front.Count, plenty)
	}
	return offer{span: front, hungry: plenty <= 0}
}

func (v *values) issued(count int64) {
	front := &v.spans[0]
	front.First, front.Count = front.id(count), front.Count-count
	v.left, v.drawn = v.left-count, v.drawn+count
}

func millis(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }

package nivis

import (
	"math/rand/v2"
	"testing"
	"time"
)

const ms = time.Millisecond

// Four IDs in each tick of 10 ms, from tick 100 to tick 111.
func smallTerms() terms {
	return terms{
		Handle: "secret-handle", Now: 1500, Start: 1500, CoastFrom: 1600, Horizon: 1620, RenewMs: 20, MaxLeadMs: 30,
		MaxLagMs: 1000, Epoch: 500, TickMs: 10, TimeShift: 8, SequenceShift: 1, Sequences: 4, Base: 0x50,
	}
}

// drain takes all that a window gives at one moment, and returns the offer that ends it.
func drain(w *window, now, grace time.Duration) (ids []int64, last offer) {
	for last = w.offer(now, grace); last.Count > 0; last = w.offer(now, grace) {
		ids = append(ids, last.First)
		w.sequence++
	}
	return ids, last
}

func TestABurstLeadsTheClockOnlyAsFarAsAllowed(t *testing.T) {
	ids, last := drain(newWindow(smallTerms(), 0), 4*ms, 0)
	if len(ids) != 16 || ids[0] != 100<<8|0x50 || ids[15] != 103<<8|0x56 || last.wait != 6*ms || last.hungry {
		t.Fatalf("%x, then %+v", ids, last)
	}
}

func TestAnOverdueWindowWaitsOnceThenCoastsToItsHorizon(t *testing.T) {
	w := newWindow(smallTerms(), 0)
	if ids, last := drain(w, 500*ms, 250*ms); len(ids) != 0 || last.wait != 250*ms || !last.hungry {
		t.Fatalf("%x, then %+v", ids, last)
	}
	ids, last := drain(w, 750*ms, 250*ms)
	if len(ids) != 8 || ids[0]>>8 != 110 || ids[7]>>8 != 111 || last.wait != forever {
		t.Fatalf("%x, then %+v", ids, last)
	}
	if ids, _ := drain(newWindow(smallTerms(), 0), 1110*ms, 0); len(ids) != 0 {
		t.Fatalf("past max_lag: %x", ids)
	}
}

func TestIDsRiseInsideTheWindowWhateverTheServersClocksSay(t *testing.T) {
	for seed := range uint64(200) {
		random, granted := rand.New(rand.NewPCG(seed, 0)), smallTerms()
		granted.RandomStart = seed%2 == 0
		w, now, last := newWindow(granted, 0), time.Duration(0), int64(0)
		w.random.Seed(seed, 1)
		for range 500 {
			now += time.Duration(random.Int64N(int64(5 * ms)))
			if random.IntN(50) == 0 {
				granted.Now = granted.Horizon - random.Int64N(400)
				granted.CoastFrom, granted.Horizon = granted.CoastFrom+100, granted.Horizon+100
				w.renew(granted, now)
			}
			o := w.offer(now, 5*ms)
			for i := range random.Int64N(o.Count + 1) {
				id := o.id(i)
				if at := 500 + id>>8*10; id <= last || id&0xf9 != 0x50 || at < granted.Start || at >= granted.Horizon {
					t.Fatalf("seed %d: %x after %x in %+v", seed, id, last, granted)
				}
				last = id
				w.sequence++
			}
		}
		if last == 0 {
			t.Fatalf("seed %d issued nothing", seed)
		}
	}
}

func TestValuesAskForMoreAtHalfAndExpire(t *testing.T) {
	var v values
	age := int64(100)
	v.add(&reply{Runs: []span{{First: 10, Count: 10, Increment: 3}}, MaxAgeMs: &age}, ms)
	if o := v.offer(ms); o.First != 10 || o.Count != 4 || o.hungry {
		t.Fatalf("%+v", o)
	}
	v.issued(4)
	if o := v.offer(100 * ms); o.First != 22 || o.Count != 6 || !o.hungry {
		t.Fatalf("%+v", o)
	}
	if o := v.offer(101 * ms); o.Count != 0 || !o.hungry {
		t.Fatalf("%+v", o)
	}
}

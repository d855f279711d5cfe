package once_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
)

type money struct {
	Currency string
	cents    int64
}

// writeOnly has JSON for all of its data, and no way to read it back.
type writeOnly money

func (m writeOnly) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]any{"Currency": m.Currency, "cents": m.cents})
}

// byPointer has a method that JSON calls only for a value with an address.
type byPointer money

func (m *byPointer) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%s %d", m.Currency, m.cents), nil
}

func (m *byPointer) UnmarshalText(text []byte) error {
	_, err := fmt.Sscan(string(text), &m.Currency, &m.cents)
	return err
}

// aliased marshals itself by converting to a type without the method, a common idiom, and so still
// loses cents.
type aliased money

func (m aliased) MarshalJSON() ([]byte, error) { return json.Marshal(money(m)) }

// partial has both methods, and they know only the currency.
type partial struct {
	currency string
	cents    int64
}

func (m partial) MarshalText() ([]byte, error) { return []byte(m.currency), nil }

func (m *partial) UnmarshalText(text []byte) error {
	m.currency = string(text)
	return nil
}

// readOnly reads a vendor's format, which is not the one that it is written in.
type readOnly struct{ Cents int64 }

func (m *readOnly) UnmarshalJSON(data []byte) error {
	var vendors struct{ Amount int64 }
	err := json.Unmarshal(data, &vendors)
	m.Cents = vendors.Amount
	return err
}

// Node has a cycle that its method does not follow.
type Node struct {
	ID   int
	Self *Node
}

func (n *Node) MarshalJSON() ([]byte, error) { return json.Marshal(n.ID) }

type Stamp struct {
	time.Time
	Cents int
}

type chain struct {
	Next  *chain
	Total money
}

type (
	Payer struct{ ID, Name string }
	Payee struct{ ID, Bank string }
)

func TestWhatJSONLosesIsNeitherFingerprintedNorReplayed(t *testing.T) {
	eur := money{"EUR", 4200}
	inWorld(t, func(w *world) {
		for name, c := range map[string]struct {
			value any
			field string
		}{
			"plain":          {eur, "cents"},
			"pointer":        {&eur, "cents"},
			"slice":          {[]money{{}, eur}, "cents"},
			"array":          {[1]*money{&eur}, "cents"},
			"map":            {map[string]any{"total": eur}, "cents"},
			"nested":         {struct{ Total money }{eur}, "cents"},
			"embedded":       {struct{ *money }{&eur}, "cents"},
			"recursive":      {chain{Next: &chain{Total: eur}}, "cents"},
			"no address":     {byPointer(eur), "cents"},
			"aliased":        {aliased(eur), "cents"},
			"partial":        {partial{"EUR", 4200}, "cents"},
			"promoted":       {Stamp{time.Unix(1, 0), 4200}, "Cents"},
			"promoted twice": {struct{ Stamp }{Stamp{time.Unix(1, 0), 4200}}, "Cents"},
			"ambiguous": {struct {
				Payer
				Payee
			}{Payer{"1", "a"}, Payee{"2", "b"}}, "ID"},
			"shadowed": {struct {
				Payer
				ID string
			}{Payer{"1", "a"}, "2"}, "ID"},
		} {
			got := w.do(once.Op{Key: "input " + name, Input: c.value}, w.charge)
			if w.wantCode(got, once.Invalid); !strings.Contains(got.err.Error(), "the field "+c.field) {
				w.Errorf("%s: %v does not name %s", name, got.err, c.field)
			}
			wantNotKept(w, name, c.value)
		}
		wantNotKept(w, "typed", eur)
		wantNotKept(w, "read-only", []readOnly{{4200}})
		wantNotKept(w, "write-only", writeOnly(eur))
		wantNotKept(w, "write-only inside", struct{ All []writeOnly }{[]writeOnly{writeOnly(eur)}})
	})
}

func TestWhatJSONKeepsStillCounts(t *testing.T) {
	type guarded struct {
		mu    sync.Mutex
		ID    int
		cache []int `json:"-"`
		money
	}
	message := func(seconds int64) *timestamppb.Timestamp {
		m := &timestamppb.Timestamp{Seconds: seconds}
		proto.Size(m) // This sets the message's unexported fields.
		return m
	}
	inWorld(t, func(w *world) {
		for name, of := range map[string]func(int) any{
			"time":     func(n int) any { return struct{ At time.Time }{time.Now().AddDate(n, 0, 0)} },
			"protobuf": func(n int) any { return message(int64(n)) },
			"big":      func(n int) any { return big.NewInt(int64(n)) },
			"address":  func(n int) any { return netip.AddrFrom4([4]byte{127, 0, 0, byte(n)}) },
			"method":   func(n int) any { return writeOnly{"EUR", int64(n)} },
			"pointer":  func(n int) any { return &byPointer{"EUR", int64(n)} },
			"cycle":    func(n int) any { node := &Node{ID: n}; node.Self = node; return node },
			"struct":   func(n int) any { s, _ := structpb.NewStruct(map[string]any{"n": n}); proto.Size(s); return s },
			"tagged": func(n int) any {
				return &guarded{mu: sync.Mutex{}, ID: n, cache: []int{n}, money: money{Currency: "EUR"}}
			},
		} {
			first := w.do(once.Op{Key: name, Input: of(1)}, w.charge)
			w.wantCode(first, "")
			w.wantReplay(w.do(once.Op{Key: name, Input: of(1)}, w.charge), first.Value)
			w.wantCode(w.do(once.Op{Key: name, Input: of(2)}, w.charge), once.Mismatch)
		}
		wantKept(w, "by pointer", &byPointer{"EUR", 4200})
		wantKept(w, "nothing hidden", money{Currency: "EUR"})
		if got, err := runAndReplay(w, "message", message(7)); err != nil || !proto.Equal(got.Value, message(7)) {
			w.Errorf("a message is replayed as %v, %v", got.Value, err)
		}
		if _, err := runAndReplay(w, "empty message", message(0)); err != nil {
			w.Errorf("an empty message is replayed as %v", err)
		}
	})
}

func TestAZeroAmountIsKeptThoughItsFieldsAreNotZero(t *testing.T) {
	seven := big.NewInt(7)
	inWorld(t, func(w *world) {
		for name, zero := range map[string]any{"int": new(big.Int).Sub(seven, seven), "rat": big.NewRat(0, 1), "float": big.NewFloat(0)} {
			w.wantCode(w.do(once.Op{Key: "input " + name, Input: zero}, w.charge), "")
		}
		if got, err := runAndReplay(w, "result", big.NewRat(0, 1)); err != nil || got.Value.Sign() != 0 {
			w.Errorf("it is replayed as %v, %v", got.Value, err)
		}
	})
}

func TestARetryThatSpansTheUpgradeGetsTheFirstReleasesResult(t *testing.T) {
	const fingerprint = "v1:Zfr5PJiNmko9fzk_mdoDU4uwTXefB_yPUnDDP89aWaE"
	input := struct {
		ID string
		At time.Time
	}{"order-7", time.Unix(1, 0).UTC()}
	inWorld(t, func(w *world) {
		w.must(api.Mark{Key: "a", Step: "pay", Fingerprint: fingerprint, Result: []byte(`{"onceward":1,"value":1}`)})
		w.must(api.Mark{Key: "b", Fingerprint: fingerprint, Result: []byte(`{"onceward":1,"value":0,"error":"declined"}`)})
		for _, key := range []string{"a", "fresh"} {
			w.wantReplay(w.do(once.Op{Key: key, Step: "pay", Input: input}, w.charge), 1)
		}
		if got := w.do(once.Op{Key: "b", Input: input}, w.charge); !errors.Is(got.err, errors.New("declined")) {
			w.Errorf("the failure is replayed as %v", got.err)
		}
		w.wantEffects(0)
	})
}

func TestAReplayedFailureIsStillItsSentinel(t *testing.T) {
	errPayment := errors.New("payment failed")
	errDeclined, errExpired := fmt.Errorf("declined: %w", errPayment), errors.New("expired")
	deep := errDeclined
	for range 40 {
		deep = fmt.Errorf("layer: %w", deep)
	}
	inWorld(t, func(w *world) {
		for key, failure := range map[string]error{
			"bare":    once.Final(errDeclined),
			"wrapped": fmt.Errorf("order 7: %w", once.Final(fmt.Errorf("visa: %w", errDeclined))),
			"joined":  once.Final(errors.Join(errTimeout, errDeclined)),
			"deep":    once.Final(deep),
		} {
			for _, replayed := range []bool{false, true} {
				got := w.do(once.Op{Key: key}, failing(failure))
				if got.Replayed != replayed || !errors.Is(got.err, errDeclined) || !errors.Is(got.err, errPayment) || errors.Is(got.err, errExpired) {
					w.Errorf("%s: got %+v, %v", key, got.Result, got.err)
				}
			}
		}
	})
}

func TestThereIsNoDownstreamKeyWithoutAGrant(t *testing.T) {
	if grant, _ := once.GrantFrom(context.Background()); grant.DownstreamKey() != "" {
		t.Errorf("it is %q", grant.DownstreamKey())
	}
}

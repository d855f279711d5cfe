package once_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
)

type receipt struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents,omitempty"`
}

// runAndReplay returns what a duplicate gets, after the first caller got value.
func runAndReplay[T any](w *world, key string, value T) (once.Result[T], error) {
	w.Helper()
	fn := func(context.Context) (T, error) { w.effects.Add(1); return value, nil }
	before := w.effects.Load()
	if first, err := once.Do(w.Context(), w.store, once.Op{Key: key}, fn); err != nil || reflect.ValueOf(&first.Value).Elem().IsZero() != reflect.ValueOf(&value).Elem().IsZero() {
		w.Fatalf("%s: the first caller got %v", key, err)
	}
	defer w.wantEffects(before + 1)
	return once.Do(w.Context(), w.store, once.Op{Key: key}, fn)
}

func wantKept[T any](w *world, key string, value T) {
	w.Helper()
	if got, err := runAndReplay(w, key, value); err != nil || !reflect.DeepEqual(got.Value, value) {
		w.Errorf("%s: got %#v, %v", key, got.Value, err)
	}
}

func wantNotKept[T any](w *world, key string, value T) {
	w.Helper()
	if got, err := runAndReplay(w, key, value); once.CodeOf(err) != once.NotKept || !got.Replayed || !strings.Contains(err.Error(), "done, result not kept") {
		w.Errorf("%s: got %v", key, err)
	}
}

func TestAResultIsReplayedAsItWas(t *testing.T) {
	inWorld(t, func(w *world) {
		wantKept(w, "struct", receipt{"<ch_1>", math.MaxInt64})
		wantKept(w, "zero", receipt{})
		wantKept(w, "nothing", struct{}{})
		wantKept(w, "nil", (*receipt)(nil))
		wantKept(w, "nil slice", []int(nil))
		wantKept(w, "bytes", []byte{0, 0xff})
		wantKept(w, "time", time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC))
		wantKept(w, "duration", time.Second)
		wantKept(w, "big", new(big.Int).Lsh(big.NewInt(1), 100))
		wantKept(w, "raw", json.RawMessage(`{"b":1.50,"a":2}`))
		wantKept(w, "number", json.Number("1.50"))
		wantKept(w, "untyped", map[string]any{"small": 0.1, "list": []any{1.0, "x", nil}, "id": json.Number("9007199254740993")})
		wantKept(w, "at the limit", strings.Repeat("x", api.MaxResultBytes-len(`{"onceward":1,"value":""}`)))
	})
}

func TestAResultThatCannotBeKeptIsNeverAZeroValue(t *testing.T) {
	inWorld(t, func(w *world) {
		wantNotKept(w, "one byte over", strings.Repeat("x", api.MaxResultBytes-len(`{"onceward":1,"value":""}`)+1))
		wantNotKept(w, "NaN", math.NaN())
		wantNotKept(w, "channel", make(chan int))
		wantNotKept(w, "unexported", struct{ id int }{7})
		wantNotKept(w, "hidden", &struct {
			ID int `json:"-"`
		}{7})
		wantNotKept(w, "not UTF-8", "\xff")
		wantNotKept(w, "interface", errors.New("x"))
	})
}

// Users have results in these formats on disk, so every later release must read them the same way.
func TestStoredResultsAreReadByTheirFormat(t *testing.T) {
	inWorld(t, func(w *world) {
		for stored, want := range map[string]struct {
			code  once.Code
			value receipt
		}{
			`{"onceward":1,"value":{"id":"ch_1","cents":42}}`:         {"", receipt{"ch_1", 42}},
			`{"onceward":1,"value":{"id":"ch_1","dropped":1},"x":1}`:  {"", receipt{ID: "ch_1"}},
			`{"onceward":1,"value":{"id":"ch_1"},"error":"declined"}`: {once.Failed, receipt{ID: "ch_1"}},
			`{"onceward":1,"error":""}`:                               {code: once.Failed},
			`{"onceward":1,"not_kept":"too large"}`:                   {code: once.NotKept},
			`{"onceward":1}`:                                          {code: once.NotKept},
			`{"onceward":1,"value":{"of":"another type"}}`:            {code: once.NotKept},
			`{"onceward":1,"value":{"id":"ch_1","cents":"42"}}`:       {code: once.NotKept},
			`{"onceward":2,"value":{"id":"ch_1"}}`:                    {code: once.NotKept},
			`{"id":"ch_1"}`:                                           {code: once.NotKept},
			``:                                                        {code: once.NotKept},
		} {
			w.must(api.Mark{Key: "k" + stored, Result: []byte(stored)})
			got, err := once.Do(w.Context(), w.store, once.Op{Key: "k" + stored}, func(context.Context) (receipt, error) { return receipt{ID: "ran"}, nil })
			if once.CodeOf(err) != want.code || got.Value != want.value {
				w.Errorf("%s: got %+v, %v", stored, got.Value, err)
			}
		}
		wantKept(w, "written", receipt{"ch_1", 42})
		if got := w.must(api.Lookup{Key: "written"}).Result; string(got) != `{"onceward":1,"value":{"id":"ch_1","cents":42}}` {
			w.Errorf("it stored %s", got)
		}
	})
}

func TestAnInputCountsByItsJSON(t *testing.T) {
	seen := map[string]int{}
	for row, spellings := range [][]any{
		{receipt{"a", 1}, &receipt{"a", 1}, map[string]any{"cents": json.Number("1.0"), "id": "a"}, json.RawMessage(`{"cents":1e0, "id":"a"}`), []byte(`{"id": "a", "cents": 1}`)},
		{int64(9007199254740992)}, {int64(9007199254740993), json.RawMessage("9007199254740993")},
		{"9007199254740993"}, {[]byte("\xff")}, {[]byte("\xfe")},
	} {
		for _, input := range spellings {
			digest, err := once.Fingerprint(input)
			if other, ok := seen[digest]; err != nil || ok && other != row {
				t.Errorf("%v: it is taken for row %d, or %v", input, other, err)
			}
			seen[digest] = row
		}
		if len(seen) != row+1 {
			t.Fatalf("the spellings in row %d differ", row)
		}
	}
}

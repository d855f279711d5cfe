package mcpguard

import (
	"math/big"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard"
)

func FuzzArguments(f *testing.F) {
	for _, arguments := range []string{
		`{"idempotency_key":" k ","order":"a/b=é"}`, `{"order":[1.0,{"a":"\ud83d"}],"idempotency_key":75e-1}`, `{"idempotency_key":"\n."}`, `null`, `[]`,
	} {
		f.Add([]byte(arguments))
	}
	g, _ := New(nil, Config{Namespace: "n", Steps: map[string][]string{"pay": {"order"}}})
	f.Fuzz(func(t *testing.T, arguments []byte) {
		x := &exchange{Guard: g, tool: ToolOf([]byte(`{"name":"pay"}`))}
		if x.read(Call{Arguments: arguments, Scope: guard.SingleTenant}) != nil {
			return
		}
		op, refusal := x.op()
		if refusal != nil {
			return
		}
		if len(op.Key) > maxKeyBytes || op.Step == "" || len(op.Step) > maxStepBytes || len(op.Note) > api.MaxNoteBytes ||
			!utf8.ValidString(op.Key+" "+op.Step+" "+op.Note) || strings.ContainsFunc(op.Key+op.Step, unicode.IsControl) {
			t.Fatalf("the store would refuse %+v", op)
		}
		if forwarded, err := jsonobject.Parse(x.forwarded()); err != nil || forwarded.Get(keyArgument) != nil {
			t.Fatalf("the tool gets %s, %v", x.forwarded(), err)
		}
		x.arguments = x.arguments.With(keyArgument, "another")
		if again, _ := x.op(); again.Step != op.Step || again.Fingerprint != op.Fingerprint {
			t.Fatalf("with another key, %+v becomes %+v", op, again)
		}
	})
}

func FuzzAPlainNumberKeepsItsValue(f *testing.F) {
	for _, literal := range []string{"7.0", "-75e-3", "12.50", "10e98", "1e-31", "-0"} {
		f.Add(literal)
	}
	number := regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d{1,3})?$`) // math/big is slow on longer exponents
	f.Fuzz(func(t *testing.T, literal string) {
		if !number.MatchString(literal) {
			return
		}
		text, _ := scalarText(jsontext.Value(literal))
		want, _ := new(big.Rat).SetString(literal)
		if got, ok := new(big.Rat).SetString(text); !ok || got.Cmp(want) != 0 || len(text) > len(literal)+32 {
			t.Fatalf("got %s", text)
		}
	})
}

func FuzzAResultIsReplayedAsWhatItWas(f *testing.F) {
	for _, result := range []string{
		`{"content":[{"type":"text","text":"cut \ud83d"}],"structuredContent":{"n":9007199254740993},"_meta":{"a":1}}`,
		`{"isError":true,"content":7,"content":[{"text":"a"}],"resultType":"complete"}`, `{"task":{},"_meta":null}`,
	} {
		f.Add([]byte(result))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		result, err := jsonobject.Parse(data)
		if err != nil {
			return
		}
		var kept stored
		if data, err := json.Marshal(storedOf(result)); err == nil { // or else it is not kept
			if err := json.Unmarshal(data, &kept); err != nil || kept.result == nil {
				t.Fatalf("%s is read as %+v, %v", data, kept, err)
			}
		}
		replayed := (&exchange{Guard: new(Guard)}).replay(kept, "k", false)
		if failed := result.True("isError") || TaskID(kept.result) != ""; !replayed.JSON().IsValid() || replayed.True("isError") != failed || !replayed.Object("_meta").True(MetaReplayed) {
			t.Fatalf("it is replayed as %s", replayed.JSON())
		}
	})
}

func FuzzAStoredValueIsMarkedAsAReplay(f *testing.F) {
	for _, value := range []string{`{"mcp_result":{"content":[{"type":"text","text":"a"}],"_meta":7}}`, `{"mcp_result":7}`, `{"id":7}`, `"ch_1"`} {
		f.Add([]byte(value), false)
	}
	x := &exchange{Guard: new(Guard), tool: ToolOf([]byte(`{"name":"pay","outputSchema":{"type":"object","required":["id"]}}`))}
	f.Fuzz(func(t *testing.T, value []byte, final bool) {
		var kept stored
		if json.Unmarshal(value, &kept) != nil {
			return
		}
		replayed := x.replay(kept, "k", final)
		if meta := replayed.Object("_meta"); !replayed.JSON().IsValid() || !meta.True(MetaReplayed) || meta.Text(metaKey) != "k" {
			t.Fatalf("it is replayed as %s", replayed.JSON())
		}
	})
}

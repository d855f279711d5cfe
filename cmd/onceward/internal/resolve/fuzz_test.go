package resolve

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/fingerprint"
)

func FuzzLine(f *testing.F) {
	f.Add([]byte(good))
	f.Add([]byte(`{"key":"k","token":"1.7e+15","ran":false,"note":null,"state":"in_doubt","updated_at":"2026-01-01T00:00:00Z"}`))
	f.Add([]byte(`{"key":"k","token":1,"ran":true,"result":{"http_status":201, "body":"\u00e9"}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		d, err := Defaults{}.parse(text)
		if err != nil {
			return
		}
		var want struct {
			Key    string
			Ran    *bool
			Result *json.RawMessage
		}
		if err := json.Unmarshal(text, &want); err != nil || d.Key == "" || d.Key != want.Key || d.Ran != *want.Ran ||
			d.Token < 1 || d.Token > api.MaxToken || d.Ran != json.Valid(d.Result) {
			t.Fatalf("got %+v, and encoding/json %+v, %v", d, want, err)
		}
		if want.Result != nil && fingerprint.JSON(d.Result) != fingerprint.JSON([]byte(`{"onceward":1,"value":`+string(*want.Result)+`}`)) {
			t.Fatalf("it would store %s", d.Result)
		}
	})
}

func FuzzFile(f *testing.F) {
	f.Add("\uFEFF" + good + "\r\n\n{\n" + good)
	f.Add(`{"key":"k","token":1,"ran":true}` + "\n" + `{"key":"k","token":1,"ran":false}` + "\n")
	f.Add("\xff\xfe{\x00}\x00\n\x00")
	f.Fuzz(func(t *testing.T, file string) {
		type grant struct {
			namespace, key string
			token          api.Token
		}
		decided := map[grant]bool{}
		act := func(_ context.Context, _ *api.Store, decisions []Decision) ([]Report, error) {
			for _, d := range decisions {
				g := grant{d.Namespace, d.Key, d.Token}
				if decided[g] {
					t.Fatalf("%+v is decided twice", g)
				}
				decided[g] = true
			}
			return slices.Repeat([]Report{{Outcome: Committed}}, len(decisions)), nil
		}
		var told, want []int
		err := All(t.Context(), nil, NewLines(strings.NewReader(file), Defaults{}), act, func(line Line, report Report) {
			if told = append(told, line.Number); (line.Err != nil) != (report.Outcome == Invalid) {
				t.Fatalf("%+v is reported as %+v", line, report)
			}
		})
		for i, line := range strings.Split(strings.TrimPrefix(file, "\uFEFF"), "\n") {
			if strings.TrimSpace(line) != "" {
				want = append(want, i+1)
			}
		}
		if err != nil || utf8.ValidString(file) && !slices.Equal(told, want) {
			t.Fatalf("it told of lines %v, %v; want %v", told, err, want)
		}
	})
}

func FuzzResultOf(f *testing.F) {
	for _, typed := range []string{`{ "a": 1.50 }`, `007`, ` ch_1 `, `{id: 1}`, `"\ud83d"`, "\xff", ``} {
		f.Add(typed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		got, err := ResultOf([]byte(typed))
		if err != nil {
			return
		}
		var text string
		if !got.IsValid() || fingerprint.JSON(got) != fingerprint.JSON([]byte(typed)) && (json.Unmarshal(got, &text) != nil || text != typed) {
			t.Fatalf("got %s", got)
		}
	})
}

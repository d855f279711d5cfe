package once_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/guard/fingerprint"
)

// The Python and TypeScript clients run the same vectors; see docs/formats.md.
func TestTheVectorsThatEveryLanguageShares(t *testing.T) {
	var vectors struct {
		Fingerprints []struct {
			About, Fingerprint string
			Spellings          []string
		}
		Copies         []struct{ Fingerprint, Step, Copy string }
		DownstreamKeys []struct {
			Namespace, Key string
			Want           string `json:"downstream_key"`
		} `json:"downstream_keys"`
		Results []struct{ About, Stored, Code, Value, Error string }
	}
	data, err := os.ReadFile("../../clients/vectors.json")
	if err := errors.Join(err, json.Unmarshal(data, &vectors)); err != nil || min(len(vectors.Fingerprints), len(vectors.Copies), len(vectors.DownstreamKeys), len(vectors.Results)) == 0 {
		t.Fatalf("the vectors are not all there: %v", err)
	}
	seen := map[string]bool{}
	for _, v := range vectors.Fingerprints {
		for _, spelling := range v.Spellings {
			var value any
			decoder := json.NewDecoder(strings.NewReader(spelling))
			decoder.UseNumber()
			err := decoder.Decode(&value)
			if got, unfit := once.Fingerprint(value); got != v.Fingerprint || seen[got] || err != nil || unfit != nil {
				t.Errorf("%s: %s has the fingerprint %s: %v", v.About, spelling, got, errors.Join(err, unfit))
			}
		}
		seen[v.Fingerprint] = true
	}
	for _, v := range vectors.Copies {
		if got := fingerprint.OfCopy(v.Fingerprint, v.Step); got != v.Copy {
			t.Errorf("%+v: got %s", v, got)
		}
	}
	for _, v := range vectors.DownstreamKeys {
		if got := (once.Grant{Namespace: v.Namespace, Key: v.Key}).DownstreamKey(); got != v.Want {
			t.Errorf("%+v: got %s", v, got)
		}
	}
	inWorld(t, func(w *world) {
		for _, v := range vectors.Results {
			w.must(api.Mark{Key: v.About, Result: []byte(v.Stored)})
			result, err := once.Do(w.Context(), w.store, once.Op{Key: v.About}, func(context.Context) (any, error) { return nil, errTimeout })
			got, _ := once.Fingerprint(result.Value)
			want, _ := once.Fingerprint([]byte(v.Value))
			if string(once.CodeOf(err)) != v.Code || v.Code == "" && got != want || v.Code == "failed" && errors.Unwrap(err).Error() != v.Error {
				w.Errorf("%s: got %v, %v", v.About, result.Value, err)
			}
		}
	})
}

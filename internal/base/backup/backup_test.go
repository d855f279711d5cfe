package backup

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"
)

func write(tb testing.TB, pairs ...[]byte) []byte {
	tb.Helper()
	var out bytes.Buffer
	w, err := NewWriter(&out, Head{Cluster: "c", Index: 7})
	for i := 0; i < len(pairs) && err == nil; i += 2 {
		err = w.Add(pairs[i], pairs[i+1])
	}
	if err = cmp.Or(err, w.Finish(End{Records: len(pairs) / 2})); err != nil {
		tb.Fatal(err)
	}
	return out.Bytes()
}

func read(data []byte) (pairs [][]byte, _ error) {
	r, err := NewReader(bytes.NewReader(data))
	if err == nil {
		_, err = r.Each(func(key, value []byte) error {
			pairs = append(pairs, bytes.Clone(key), bytes.Clone(value))
			return nil
		})
	}
	return pairs, err
}

func TestTheHeadKeepsItsStoredForm(t *testing.T) {
	for want, gap := range map[string]time.Duration{`"}`: 0, `","clock_gap":-1500000000}`: -1500 * time.Millisecond} {
		want = `{"cluster":"c","index":7,"now":"2001-09-09T01:46:40.000001Z` + want
		head := Head{Cluster: "c", Index: 7, Now: time.Unix(1e9, 1000).UTC(), ClockGap: gap}
		var out bytes.Buffer
		if _, err := NewWriter(&out, head); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("wrote %q, %v; want %s in it", &out, err, want)
		}
		if r, err := NewReader(&out); err != nil || r.Head != head {
			t.Errorf("read %+v, %v; want %+v", r, err, head)
		}
	}
}

func TestEveryChangeAndEveryCutIsFound(t *testing.T) {
	whole := write(t, []byte("a"), []byte("1"), []byte("b"), nil)
	for i := range whole {
		changed := bytes.Clone(whole)
		changed[i] ^= 1
		for how, data := range map[string][]byte{"changed": changed, "cut": whole[:i], "longer": append(bytes.Clone(whole), whole[i])} {
			if _, err := read(data); err == nil {
				t.Errorf("%s at byte %d, it passes", how, i)
			}
		}
	}
}

func TestAFrameCannotBeLeftOut(t *testing.T) {
	value := make([]byte, frameBytes)
	whole := write(t, []byte("a"), value, []byte("b"), value, []byte("c"), value)
	first, second := bytes.Index(whole, []byte("\x01a"))-frameHeader, bytes.Index(whole, []byte("\x01b\x80"))-frameHeader
	if pairs, err := read(slices.Concat(whole[:first], whole[second:])); len(pairs) > 0 || err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("got %d pairs, %v", len(pairs)/2, err)
	}
}

func TestWhatIsNoBackupIsNamed(t *testing.T) {
	whole := string(write(t))
	for data, want := range map[string]string{
		"":                                      "empty",
		"\x1f\x8b\x08":                          "compressed",
		`{"key":"a list, and not a backup"}`:    "not a onceward backup",
		strings.Replace(whole, "1\n", "2\n", 1): "use a newer onceward",
		strings.Replace(whole, "1\n", "1\r\n", 1): "copied as text",
	} {
		if _, err := read([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", data, err, want)
		}
	}
}

// The test gives each payload a correct checksum, since otherwise no mutation would reach the
// parser.
func FuzzPairsAreReadAsTheyWereWritten(f *testing.F) {
	f.Add([]byte("\x01a\x02bc"))
	f.Add([]byte("\x01a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Add(write(f, []byte("a"), []byte("1")))
	f.Fuzz(func(t *testing.T, payload []byte) {
		_, _ = read(payload)
		var framed bytes.Buffer
		w, _ := NewWriter(&framed, Head{})
		w.payload = payload
		_ = w.Finish(End{})
		pairs, err := read(framed.Bytes())
		if err != nil {
			return
		}
		if again, err := read(write(t, pairs...)); err != nil || !slices.EqualFunc(pairs, again, bytes.Equal) {
			t.Errorf("%q came back as %q, %v", pairs, again, err)
		}
	})
}

package history

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// FileName is the name of the history in a run's directory.
const FileName = "history.json.gz"

const (
	format       = 2
	maxFileBytes = 8 << 30 // after decompression
)

// JSONOptions are part of the file's format. Durations need an option because
// go-json-experiment/json v1.27.2 has no default form for them (arshal_time.go:56,
// https://go.dev/issue/71631). Invalid UTF-8 is replaced, so that a store which answers with
// garbage does not cost the whole history.
var JSONOptions = json.JoinOptions(
	jsonv1.FormatDurationAsNano(true), json.FormatNilSliceAsNull(true),
	jsontext.AllowInvalidUTF8(true), jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true),
)

type file struct {
	Format int `json:"format"`
	*History
}

// Save writes the history as gzipped JSON. Durations and moments are in
// nanoseconds.
func (h *History) Save(path string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	packed, _ := gzip.NewWriterLevel(f, gzip.BestSpeed) // It fails only for a bad level.
	err = json.MarshalEncode(jsontext.NewEncoder(packed, JSONOptions), file{format, h})
	return errors.Join(err, packed.Close(), f.Close())
}

// Load reads a saved history, gzipped or not.
func Load(path string) (*History, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	h, err := decode(bufio.NewReader(f))
	if err != nil {
		return nil, fmt.Errorf("%s is not a whole history of jepsen-lite: %w", path, err)
	}
	return h, nil
}

func decode(r *bufio.Reader) (*History, error) {
	var text io.Reader = r
	if magic, _ := r.Peek(2); string(magic) == "\x1f\x8b" {
		unpacked, err := gzip.NewReader(r)
		if err != nil {
			return nil, err
		}
		text = unpacked
	}
	data, err := io.ReadAll(io.LimitReader(text, maxFileBytes))
	if err != nil {
		return nil, err
	}
	saved := file{History: new(History)}
	err = json.Unmarshal(data, &saved, JSONOptions)
	switch {
	case saved.Format != 0 && saved.Format != format:
		return nil, fmt.Errorf("it has format %d, and this release reads %d", saved.Format, format)
	case err != nil:
		return nil, err
	case saved.Format != format || saved.Clients == nil:
		return nil, errors.New("it has no format or no clients")
	}
	return saved.History, saved.validate()
}

// validate refuses a history that breaks the checks' assumptions, such as a client index out of
// range.
func (h *History) validate() error {
	const longestRun = 10 * 365 * 24 * time.Hour
	kinds := Kinds()
	valid := func(c *Call) bool {
		return c.Client >= 0 && c.Client < len(h.Clients) && slices.Contains(kinds, c.Op.Kind) &&
			0 <= c.Began && c.Began <= c.Ended && c.Ended <= longestRun
	}
	for i := range h.Calls {
		if !valid(&h.Calls[i]) {
			return fmt.Errorf("call %d has a wrong client, kind or time", i)
		}
	}
	for i := range h.Sends {
		if !valid(&h.Sends[i].Call) {
			return fmt.Errorf("send %d has a wrong client, kind or time", i)
		}
	}
	if h.Healed < 0 || h.Healed > longestRun {
		return errors.New("it was healed at a time out of range")
	}
	return nil
}

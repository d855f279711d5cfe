package mcpwrap

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/onceward/onceward/internal/base/textfile"
)

func FuzzReadLines(f *testing.F) {
	for _, stream := range []string{"{\"id\":1}\r\n\n  \n{\"id\":2}", "a\rb\n\xff\n", ""} {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		var got, want [][]byte
		for line := range strings.Lines(stream) {
			if line = strings.TrimSpace(string(textfile.Decode([]byte(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"))))); line != "" {
				want = append(want, []byte(line))
			}
		}
		err := readLines(iotest.OneByteReader(strings.NewReader(stream)), func(line []byte) { got = append(got, line) })
		if err != nil || !slices.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}

func TestAByteOrderMarkIsNoPartOfTheFirstMessage(t *testing.T) {
	t.Parallel()
	var got []string
	err := readLines(strings.NewReader("\uFEFF{}\r\n"), func(line []byte) { got = append(got, string(line)) })
	if err != nil || !slices.Equal(got, []string{"{}"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

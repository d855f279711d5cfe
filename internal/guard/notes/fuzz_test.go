package notes

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/onceward/onceward/api"
)

func FuzzWithLine(f *testing.F) {
	f.Add("", "a\r\n line", uint16(1))
	f.Add("é\n", "\xff€", uint16(3000))
	f.Fuzz(func(t *testing.T, note, line string, times uint16) {
		repeat := func(text string) string {
			return strings.Repeat(text, min(int(times), 2*api.MaxNoteBytes/(len(text)+1)))
		}
		note, line = repeat(note), repeat(line)
		got, last := WithLine(note, line), WithLine("", line)
		if len(got) > api.MaxNoteBytes || !utf8.ValidString(got) || len(last) > MaxLineBytes || got[strings.LastIndex(got, "\n")+1:] != last {
			t.Fatalf("got %d bytes: %q", len(got), got)
		}
		if whole := note + "\n" + last; note != "" && len(whole) <= api.MaxNoteBytes && utf8.ValidString(note) && got != whole {
			t.Fatalf("it fits, and became %q", got)
		}
	})
}

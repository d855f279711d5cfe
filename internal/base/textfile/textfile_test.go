package textfile_test

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/onceward/onceward/internal/base/textfile"
)

func TestEveryEncodingGivesTheSameText(t *testing.T) {
	for saved, want := range map[string]string{
		"é\r\n":                          "é\r\n",
		"\xef\xbb\xbfé\r\n":              "é\r\n",
		"\xff\xfe\xe9\x00\r\x00\n\x00":   "é\r\n",
		"\xfe\xff\x00\xe9\x00\r\x00\n":   "é\r\n",
		"\xef\xbb\xbf":                   "",
		"\xff\xfe":                       "",
		"":                               "",
		"caf\xe9 is Latin-1, and stays.": "caf\xe9 is Latin-1, and stays.",
	} {
		if got := textfile.Decode([]byte(saved)); string(got) != want {
			t.Errorf("Decode(%q) = %q, want %q", saved, got, want)
		}
		got, err := io.ReadAll(textfile.NewReader(iotest.OneByteReader(strings.NewReader(saved))))
		if err != nil || string(got) != want {
			t.Errorf("NewReader(%q) read %q, %v; want %q", saved, got, err, want)
		}
	}
}

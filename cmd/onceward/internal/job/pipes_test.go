package job

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// If whoever reads our output is slow, the pipe's deadline can pass before we read from it.
func TestWhatIsInThePipeAtItsDeadlineIsCopied(t *testing.T) {
	synctest.Test(t, testCopyAtTheDeadline)
}

func testCopyAtTheDeadline(t *testing.T) {
	for _, want := range []string{"", strings.Repeat("x", 10_000)} {
		reader, child, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer reader.Close()
		defer child.Close()
		if _, err := child.WriteString(want); err != nil || reader.SetReadDeadline(time.Unix(1, 0)) != nil {
			t.Fatal(err)
		}
		var got bytes.Buffer
		if left := copyPipe(&got, reader); left != quiet || got.String() != want {
			t.Errorf("it copied %d of %d bytes; the pipe was left in state %d", got.Len(), len(want), left)
		}
	}
}

package display

import (
	"encoding/json"
	"testing"

	"github.com/onceward/onceward/internal/proto/httpapi"
)

func TestJSONForATerminalHasTheSameValueAndNoControls(t *testing.T) {
	const text = "é \u009b\u202e\x7f\U000e0001\\\n"
	got := printableJSON(httpapi.Marshal(text))
	if want := `"é \u009b\u202e\u007f\udb40\udc01\\\n"` + "\n"; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
	var back string
	if err := json.Unmarshal(got, &back); err != nil || back != text {
		t.Errorf("it reads as %q, %v", back, err)
	}
}

package console

import (
	"testing"

	"github.com/onceward/onceward/api"
)

func TestAKeyShowsItsTraceAndInDoubtSaysWhatThatIsFor(t *testing.T) {
	const id = "5e0c1a7d93b24f68a1c07be2d4f39a86"
	r := newRig(t, admin)
	claimed := must(r.store.Claim(r.Context(), api.Claim{Key: "traced", Traceparent: "00-" + id + "-7c41e9b05a2d83f6-01"}))
	r.has(r.get(keyLink("default", "traced")), "Trace id", ">"+id+"<", "!look up the trace")
	must(r.store.Abandon(r.Context(), api.Abandon{Key: "traced", Token: claimed.Record.Token}))
	r.has(r.get(keyLink("default", "traced")), `look up the trace <code class="whole">`+id+"<")
	r.doubt("default", "untraced")
	r.has(r.get(keyLink("default", "untraced")), "It may have run", "!Trace id", "!look up the trace")
}

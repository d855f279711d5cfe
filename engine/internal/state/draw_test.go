package state

import (
	"time"

	"pgregory.net/rapid"

	"github.com/onceward/onceward/api"
)

// There are few names, so that operations collide. Some are prefixes of others, which catches an
// encoding that runs them together.
var (
	epoch      = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	namespaces = []string{"n", "na"}
	keys       = []string{"a", "aa", "é"}
	steps      = []string{"s", "a"}
	attempts   = []string{"x", "y", "z"}
	traces     = []string{"", "00-5e0c1a7d93b24f68a1c07be2d4f39a86-7c41e9b05a2d83f6-01", "00-00000000000000000000000000000001-0000000000000001-00"}
	durations  = []time.Duration{time.Millisecond, 2 * time.Millisecond, 5 * time.Millisecond, time.Second}
)

// pick draws one of choices, evenly: rapid alone would favour the first.
func pick[T any](t *rapid.T, choices ...T) T {
	return choices[evenly.Draw(t, "pick")%len(choices)]
}

var evenly = rapid.Custom(func(t *rapid.T) int {
	n := 0
	for range 8 {
		if n <<= 1; rapid.Bool().Draw(t, "bit") {
			n++
		}
	}
	return n
})

// drawStamp favours the moments at which a record changes, and those either side.
func drawStamp(t *rapid.T, m *model) time.Time {
	if m.now.IsZero() {
		return epoch
	}
	stamps := []time.Time{m.now, m.now.Add(-time.Second), m.now.Add(time.Millisecond)}
	for _, r := range m.stored() {
		for _, deadline := range []time.Time{r.LeaseUntil, r.ExpiresAt} {
			if deadline.After(m.now) {
				stamps = append(stamps, deadline)
			}
		}
	}
	return pick(t, stamps...).Add(pick(t, 0, 0, -time.Microsecond, time.Microsecond))
}

// drawRecord draws the record that an operation is about. Its key may be one
// that was minted, or one that has not been yet.
func drawRecord(t *rapid.T, m *model) record {
	namespace := pick(t, namespaces[0], namespaces[0], namespaces[0], namespaces[1])
	minted := m.minted[keyless{namespace, pick(t, steps...), pick(t, attempts...)}]
	return m.get(namespace, pick(t, append([]string{minted}, keys...)...))
}

// mostly returns usual three times in four, and otherwise one of others.
func mostly[T any](t *rapid.T, usual T, others ...T) T {
	if pick(t, true, true, true, false) {
		return usual
	}
	return pick(t, others...)
}

// drawOp draws a prepared operation. Its fields mostly agree with its record's,
// or few would get past stale and mismatch.
func drawOp(t *rapid.T, m *model) api.Op {
	r := drawRecord(t, m)
	var (
		namespace, key = r.Namespace, r.Key
		token          = max(1, mostly(t, r.Token, m.lastToken, max(r.Token, 1)-1))
		attempt        = pick(t, attempts...)
		note           = pick(t, "", "", api.Empty, "one", "two")
		result         = pick(t, nil, []byte("1"), []byte{0, 0xff})
		lease, ttl     = pick(t, durations...), pick(t, durations...)
		trace          = pick(t, traces...)
		anyStep        = pick(t, steps...)
		fingerprint    = pick(t, "", api.Empty, "10", "1000")
		step           = pick(t, "", anyStep)
	)
	if m.lateEntry {
		trace = ""
	}
	if !r.free() {
		fingerprint, step = mostly(t, r.Fingerprint, fingerprint), mostly(t, r.Step, step)
	}
	claim := api.Claim{
		Namespace: namespace, Key: key, Fingerprint: fingerprint, Step: step, Lease: lease, TTL: ttl, Attempt: attempt, Note: note,
		Traceparent: trace,
	}
	keylessClaim, takeover := claim, claim
	keylessClaim.Key, keylessClaim.Step = "", anyStep
	takeover.Takeover, takeover.TTL = token, pick(t, 0, ttl)
	takeover.Fingerprint, takeover.Step = pick(t, "", fingerprint), pick(t, "", step)

	// A leader logs no operation that the store's version lacks.
	reopen, redact := api.Op(claim), api.Op(claim)
	if m.version >= 2 {
		takeover.Reconcile = pick(t, false, true)
		reopen = api.Reopen{Namespace: namespace, Key: key, Token: mostly(t, r.Token, 0, m.lastToken), Note: "why"}
		redact = api.Redact{Namespace: namespace, Key: key}
	}

	copied := api.Mark{Namespace: namespace, Key: key, Fingerprint: fingerprint, TTL: ttl, Attempt: attempt, Note: copyOf + pick(t, keys...), Result: result}

	return pick[api.Op](t,
		claim, claim, claim, copied, redact, keylessClaim, takeover, takeover, reopen,
		api.Mark{
			Namespace: namespace, Key: key, Fingerprint: fingerprint, Step: step, TTL: ttl, Attempt: attempt, Note: note, Result: result,
			Traceparent: trace,
		},
		api.Commit{Namespace: namespace, Key: key, Token: token, Result: result, Note: mostly(t, note, copied.Note)},
		api.Commit{Namespace: namespace, Key: key, Token: token, Result: result, Note: note, FreeStep: true},
		api.Renew{Namespace: namespace, Key: key, Token: token, Lease: lease},
		api.Abandon{Namespace: namespace, Key: key, Token: token, Note: note},
		api.Release{Namespace: namespace, Key: key, Token: token, Note: note},
		mostly(t,
			api.Release{Namespace: namespace, Key: key, Attempt: attempt, Note: note},
			api.Release{Namespace: namespace, Step: anyStep, Attempt: attempt, Note: note}),
		api.Seal{Namespace: namespace, Key: key, Token: pick(t, 0, token), TTL: ttl, Note: note},
		drawLookup(t, m),
	)
}

func drawLookup(t *rapid.T, m *model) api.Op {
	r := drawRecord(t, m)
	return pick(t, api.Lookup{Namespace: r.Namespace, Key: r.Key}, api.Lookup{Namespace: r.Namespace, Step: pick(t, steps...)})
}

func drawList(t *rapid.T, m *model) api.List {
	var age time.Duration
	if r := drawRecord(t, m); !r.is(api.StateAbsent) {
		age = m.age(r)
	}
	list := api.List{
		Namespace: pick(t, namespaces[0], namespaces[1], ""),
		State:     pick(t, "", pick(t, api.StatePending, api.StateInDoubt, api.StateCommitted, api.StateReleased, api.StateSealed)),
		Prefix:    pick(t, "", pick(t, "a", "aa", "é", api.MintedPrefix)),
		OlderThan: pick(t, 0, 0, age, age+time.Microsecond),
		Limit:     pick(t, 1, 2, api.DefaultListLimit),
	}
	list.AllNamespaces = list.Namespace == ""
	return list
}

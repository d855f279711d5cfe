package conformance

import (
	"bytes"

	"github.com/onceward/onceward/api"
)

// testBytes checks that the store returns values exactly as given, and never repairs, escapes or
// rounds them.
func testBytes(c *caller) {
	for _, stored := range []struct {
		name   string
		result []byte
	}{
		{"nothing", nil},
		{"every byte", everyByte()},
		{"a zero byte", []byte{0}},
		{"null", []byte("null")},
		{"an empty JSON string", []byte(`""`)},
		{"JSON with whitespace", []byte(" {\"a\": [1, 2]}\n")},
		{"JSON with repeated and unsorted members", []byte(`{"b":1,"a":2,"b":3}`)},
		{"JSON numbers that a float would change", []byte(`[9007199254740993,1.0,1e400,-0]`)},
		{"JSON that an encoder would escape or unescape", []byte("\"<&>\u2028" + `\u0041\/"`)},
		{"JSON with a lone surrogate", []byte(`"\ud800"`)},
		{"JSON with broken UTF-8", []byte("\"\xff\"")},
		{"deeply nested JSON", append(bytes.Repeat([]byte("["), 20000), bytes.Repeat([]byte("]"), 20000)...)},
	} {
		c.run("a result comes back byte for byte/"+stored.name, func(c *caller) {
			commit := api.Commit{Key: key, Token: c.grant(key), Result: stored.result}
			c.equal("the commit's", c.expect(api.OK, commit).Result, stored.result)
			c.equal("the repeated commit's", c.expect(api.OK, commit).Result, stored.result)
			c.equal("the replay's", c.expect(api.Replay, firstClaim(key)).Result, stored.result)
			c.equal("the lookup's", c.lookup(key).Result, stored.result)
			c.equal("the mark's", c.expect(api.Claimed, api.Mark{Key: "k2", Result: stored.result}).Result, stored.result)
		})
	}

	c.run("a result shares no memory with the caller", func(c *caller) {
		buffer := bytes.Clone(result)
		clear(c.expect(api.Claimed, api.Mark{Key: key, Result: buffer}).Result)
		clear(buffer)
		clear(c.lookup(key).Result)
		c.equal("the result", c.expect(api.Replay, api.Mark{Key: key}).Result, result)
	})

	c.run("names that differ in any byte are different", func(c *caller) {
		for _, name := range []string{
			"a", "A", "a ", " a", "a/", "a//", "a/../a", "%61", "a+b", "a b", "a?b=c&d#e", `"\`,
			"\u00e9", "e\u0301", "\ufffd", "\ufeffa", "Onceward_a", "onceward",
		} {
			r := c.expect(api.Claimed, api.Mark{Key: name, Step: name})
			c.equal("the key and step", []string{r.Key, r.Step}, []string{name, name})
			c.equal("the record by key", c.lookup(name), r)
			c.equal("the record by step", c.lookupStep(name), r)
			c.sibling(name).expect(api.Claimed, api.Mark{Key: key})
		}
	})

	c.run("a namespace does not run into its key", func(c *caller) {
		for _, joint := range []string{"", "/", ":"} {
			c.expect(api.Claimed, api.Mark{Key: "a" + joint + "b"})
			c.sibling(joint+"a").expect(api.Claimed, api.Mark{Key: "b"})
		}
	})

	c.run("fingerprints and notes are free text", func(c *caller) {
		const text = " line\n\ttab\x00<é>\u2028 "
		r := c.expect(api.Claimed, api.Mark{Key: key, Fingerprint: text, Note: text})
		c.equal("the fingerprint and note", []string{r.Fingerprint, r.Note}, []string{text, text})
		c.expect(api.Replay, api.Mark{Key: key, Fingerprint: text})
		c.expect(api.Mismatch, api.Mark{Key: key, Fingerprint: text[1:]})
	})
}

func everyByte() []byte {
	b := make([]byte, 256)
	for i := range b {
		b[i] = byte(i)
	}
	return b
}

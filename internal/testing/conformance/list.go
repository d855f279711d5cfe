package conformance

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
)

func testList(c *caller) {
	c.run("an empty namespace has no records and no cursor", func(c *caller) {
		c.sibling("-other").grant(key)
		page := c.page(api.List{Namespace: c.namespace})
		c.equal("the page", page, api.Page{Now: page.Now})
	})

	c.run("a page has the store's time, between that of the answers around it", func(c *caller) {
		c.grant(key)
		c.advance(time.Hour)
		c.page(api.List{Namespace: c.namespace}) // Each call checks that the time has not gone back.
		c.lookup(key)
	})

	c.run("it gives whole records by state, without results", func(c *caller) {
		var all []api.Record
		for i, from := range anyOrigin {
			r := from.stage(c, fmt.Sprintf("k%02d", i))
			if r.State != api.StateAbsent {
				all = append(all, withoutResult(r))
			}
		}
		c.equal("all records", c.list(api.List{}), all)
		for _, state := range []api.State{
			api.StatePending, api.StateInDoubt, api.StateCommitted, api.StateReleased, api.StateSealed,
		} {
			want := slices.DeleteFunc(slices.Clone(all), func(r api.Record) bool { return r.State != state })
			c.equal("the records that are "+string(state), c.list(api.List{State: state, Limit: 1}), want)
		}
	})

	c.run("keys come in byte order, whatever the page size", func(c *caller) {
		// In UTF-16 the last two would change places.
		keys := []string{"10", "9", "B", "a", "a b", "a/b", "ab", "z", "é", "\uff5e", "😀"}
		for _, key := range slices.Backward(keys) {
			c.grant(key)
		}
		for _, limit := range []int{1, 2, len(keys) - 1, len(keys), len(keys) + 1} {
			c.equal(fmt.Sprint("the keys by ", limit), c.keys(api.List{Limit: limit}), keys)
			c.equal(fmt.Sprint("the pending keys by ", limit), c.keys(api.List{State: api.StatePending, Limit: limit}), keys)
		}
	})

	c.run("a prefix is plain bytes at the start of the key", func(c *caller) {
		c.markAll("a", "a%", "a/1", "a/2", "a0", "a😀", "ba/")
		for prefix, want := range map[string][]string{
			"a":    {"a", "a%", "a/1", "a/2", "a0", "a😀"},
			"a/":   {"a/1", "a/2"},
			"a/1":  {"a/1"},
			"a%":   {"a%"},
			"a/10": nil,
			"A":    nil,
		} {
			c.equal("the keys under "+prefix, c.keys(api.List{Prefix: prefix, Limit: 1}), want)
		}
	})

	c.run("older_than counts from the last update, and filters combine", func(c *caller) {
		committed.stage(c, "a/committed")
		pending.stage(c, "a/lapsed")
		pending.stage(c, "b/lapsed")
		token := c.grant("a/updated")
		c.advance(time.Hour)
		c.expect(api.OK, api.Commit{Key: "a/updated", Token: token})
		inDoubt.stage(c, "a/young")

		old := 30 * time.Minute
		c.equal("old keys", c.keys(api.List{OlderThan: old}), []string{"a/committed", "a/lapsed", "b/lapsed"})
		c.equal("far older keys", c.keys(api.List{OlderThan: day}), []string{})
		c.equal("old keys in doubt under a/",
			c.keys(api.List{OlderThan: old, State: api.StateInDoubt, Prefix: "a/"}), []string{"a/lapsed"})
	})

	c.run("older_than counts from in_doubt_since, where there is one", func(c *caller) {
		abandoned, taken := inDoubt.stage(c, "abandoned late"), inDoubt.stage(c, "taken over")
		c.expect(api.Claimed, api.Claim{Key: "lapsed lately", Lease: 50 * time.Minute})
		c.advance(time.Hour)
		c.expect(api.OK, api.Abandon{Key: abandoned.Key, Token: abandoned.Token})
		c.expect(api.Claimed, api.Claim{Key: taken.Key, Takeover: taken.Token, Lease: lease})

		c.equal("old keys", c.keys(api.List{OlderThan: 30 * time.Minute}), []string{abandoned.Key, taken.Key})
		c.equal("keys that are less old", c.keys(api.List{OlderThan: margin}), []string{abandoned.Key, "lapsed lately", taken.Key})
	})

	c.run("a page has 100 records by default and 1000 at most", func(c *caller) {
		keys := numbered(1001)
		c.markAll(keys...)
		for limit, want := range map[int]int{0: 100, 1000: 1000} {
			c.equal("the first page's size", len(c.page(api.List{Namespace: c.namespace, Limit: limit}).Records), want)
			c.equal("the keys", c.keys(api.List{Limit: limit}), keys)
		}
	})

	c.run("a cursor outlasts changes to the records around it", func(c *caller) {
		tokens := map[string]api.Token{"a": c.grant("a"), "b": c.grant("b"), "c": c.grant("c")}
		list := api.List{Namespace: c.namespace, State: api.StatePending, Limit: 1}
		list.Cursor = c.page(list).Next
		c.expect(api.OK, api.Commit{Key: "a", Token: tokens["a"]})
		c.expect(api.OK, api.Commit{Key: "b", Token: tokens["b"]})
		c.grant("d")
		c.equal("the rest", c.keys(list), []string{"c", "d"})
	})

	c.run("all namespaces come in order of namespace, then key", func(c *caller) {
		prefix := c.namespace + "/" // leaves out the records of other subtests
		var want []api.Record
		for _, in := range []*caller{c, c.sibling(" "), c.sibling("-b"), c.sibling("é")} {
			want = append(want, pending.stage(in, prefix+"a"), pending.stage(in, prefix+"z"))
			in.grant("unlisted")
		}
		for _, state := range []api.State{"", api.StatePending} {
			c.equal("the records", c.list(api.List{AllNamespaces: true, Prefix: prefix, State: state, Limit: 3}), want)
		}
		c.equal("the records of one namespace", c.list(api.List{Prefix: prefix}), want[:2])
	})

	c.run("a cursor does not lead into another namespace", func(c *caller) {
		other := c.sibling("-other")
		other.markAll("a", "b")
		cursor := other.page(api.List{Namespace: other.namespace, Limit: 1}).Next
		_, err := c.store().List(c.Context(), api.List{Namespace: c.namespace, Cursor: cursor})
		c.refused(err, api.Invalid, "cursor")
	})

	for _, bad := range []struct {
		name  string
		list  api.List
		code  api.Code
		words []string
	}{
		{"a malformed cursor", api.List{Cursor: "not a cursor!"}, api.Invalid, []string{"cursor"}},
		{"an invented cursor", api.List{Cursor: "AAAA"}, api.Invalid, []string{"cursor"}},
		{"an unknown state", api.List{State: "done"}, api.Invalid, []string{"state"}},
		{"the state absent", api.List{State: api.StateAbsent}, api.Invalid, []string{"state"}},
		{"a negative age", api.List{OlderThan: -time.Second}, api.Invalid, []string{"older_than"}},
		{"a negative limit", api.List{Limit: -1}, api.Invalid, []string{"limit"}},
		{"a limit of 1001", api.List{Limit: 1001}, api.TooLarge, []string{"limit", "1000"}},
		{"a prefix of 1025 bytes", api.List{Prefix: padded("", 1025)}, api.TooLarge, []string{"prefix", "1024"}},
		{"one namespace and all", api.List{Namespace: "a", AllNamespaces: true}, api.Invalid, []string{"all_namespaces"}},
	} {
		c.run("it refuses "+bad.name, func(c *caller) {
			_, err := c.store().List(c.Context(), bad.list)
			c.refused(err, bad.code, bad.words...)
		})
	}
}

// page returns one page of a listing. Unlike [caller.list], it does not fill in the namespace.
func (c *caller) page(list api.List) api.Page {
	c.Helper()
	page, err := c.store().List(c.Context(), list)
	if err != nil {
		c.Fatalf("list: %v", err)
	}
	c.observeTime("list", page.Now)
	if limit := cmp.Or(list.Limit, api.DefaultListLimit); len(page.Records) > limit {
		c.Errorf("list: a page has %d records, over its limit of %d", len(page.Records), limit)
	}
	return page
}

// list returns the records of every page. It lists the caller's namespace, unless AllNamespaces is
// set.
func (c *caller) list(list api.List) []api.Record {
	c.Helper()
	if !list.AllNamespaces {
		list.Namespace = c.namespace
	}
	var records []api.Record
	for seen := map[string]bool{}; !seen[list.Cursor]; {
		seen[list.Cursor] = true
		page := c.page(list)
		records = append(records, page.Records...)
		if page.Next == "" {
			return records
		}
		list.Cursor = page.Next
	}
	c.Fatalf("list: the cursor %q came twice", list.Cursor)
	return nil
}

func (c *caller) keys(list api.List) []string {
	c.Helper()
	return convert(c.list(list), func(r api.Record) string { return r.Key })
}

// markAll makes a committed record for each key.
func (c *caller) markAll(keys ...string) {
	c.Helper()
	for keys := range slices.Chunk(keys, api.MaxBatchOps) {
		c.equal("the outcomes", outcomes(c.batch(marks(keys, nil)...)), repeated(len(keys), "claimed"))
	}
}

// numbered returns n keys, in order.
func numbered(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf("k%04d", i)
	}
	return keys
}

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/storedir"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func scrape(t *testing.T, addr string) string {
	t.Helper()
	resp, err := http.Get("http://" + addr + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return string(text)
}

func awaitMetrics(t *testing.T, addr string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		testkit.Eventually(t, "a metric is "+pattern, func() bool { return regexp.MustCompile(`(?m)^onceward_` + pattern + `$`).MatchString(scrape(t, addr)) })
	}
}

func TestATakeoverAndAFencedCommitAreLoggedAndCounted(t *testing.T) {
	const key, secret = "k \"\u202e level=ERROR", "4242-4242"
	c := testkit.StartCluster(t, binary, "--log-format", "json", "--log-level", "debug", "--election-timeout", "1s")
	leader := c.Leader()
	store := testkit.Dial(t, testkit.Timeout, c.Addrs[leader])
	do := func(op api.Op) api.Token {
		answer, err := store.Do(t.Context(), op)
		if err != nil {
			t.Fatal(err)
		}
		return answer.Record.Token
	}
	old := do(api.Claim{Key: key, Lease: time.Millisecond, Note: secret, Fingerprint: secret})
	for _, addr := range c.Addrs {
		awaitMetrics(t, addr, `records_in_doubt 1`, `oldest_in_doubt_seconds \d+\.\d+`, `sync_duration_seconds_count [1-9]\d*`, `disk_free_bytes [1-9].*`)
	}
	wantOutput(t, 0, "No node has a problem.\n1 key is in doubt", "status", "--until-healthy", "1m", "--addr", strings.Join(c.Addrs, ","))
	current := do(api.Claim{Key: key, Takeover: old})
	do(api.Commit{Key: key, Token: old, Result: []byte(secret)})
	do(api.Commit{Key: key, Token: current, Result: []byte(secret)})
	awaitMetrics(t, c.Addrs[leader], `takeovers_total 1`, `fenced_commits_total 1`, `records_in_doubt 0`, `is_leader 1`,
		`operations_total.op="commit",outcome="stale". 1`, `call_duration_seconds_count.kind="write". 4`,
		`member_lag_entries.member="n3". 0`, `member_behind.member="n3". 0`, `member_clock_offset_seconds.member="n3". .*`)
	addrs := testkit.Addresses(t, 2)
	startProxy(t, addrs[0], newSlowService(t), "--addr", c.Addrs[leader], "--metrics-listen", addrs[1])
	wantDocumented(t, scrape(t, c.Addrs[leader])+scrape(t, addrs[1]))

	c.Nodes[leader].Stop(syscall.SIGTERM)
	awaitMetrics(t, c.Addrs[c.Leader()], `leader_changes_total [1-9]`, `problem 1`, fmt.Sprintf(`member_up.member="n%d". 0`, leader+1))
	var events []string
	for line := range strings.Lines(c.Nodes[leader].Output()) {
		var event struct {
			Msg, Key string
			Token    api.Token
			OldToken api.Token `json:"old_token"`
		}
		isStdout := strings.HasPrefix(line, "onceward is listening") || line == storedir.NewNodeNotice+"\n"
		if err := json.Unmarshal([]byte(line), &event); err != nil && !isStdout || strings.Contains(line, secret) {
			t.Errorf("the log has %q", line)
		}
		if event.Key == key && event.Token == current && event.OldToken == old {
			events = append(events, event.Msg)
		}
	}
	if !slices.Equal(events, []string{"takeover", "fenced commit"}) {
		t.Errorf("the log has the events %q", events)
	}
}

// wantDocumented checks that the manual has every metric, and that neither it nor the
// example alerts have any other.
func wantDocumented(t *testing.T, scraped string) {
	families := map[string]bool{"onceward_certificate_expiry_timestamp_seconds": true} // only under TLS
	for _, match := range regexp.MustCompile(`# TYPE (onceward_\w+)`).FindAllStringSubmatch(scraped, -1) {
		families[match[1]] = true
	}
	manual, unread := os.ReadFile("../../docs/monitoring.md")
	alerts, unreadToo := os.ReadFile("../../docs/deploy/alerts.yml")
	if err := errors.Join(unread, unreadToo); err != nil {
		t.Fatal(err)
	}
	for name := range families {
		if !bytes.Contains(manual, []byte("`"+name)) {
			t.Errorf("%s is not in the manual", name)
		}
	}
	for _, name := range regexp.MustCompile(`onceward_\w+`).FindAll(append(manual, alerts...), -1) {
		if !families[strings.TrimSuffix(string(name), "_bucket")] {
			t.Errorf("there is no metric %s", name)
		}
	}
}

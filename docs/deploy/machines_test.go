//go:build linux

package deploy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testing/testkit"
)

// longestStop is the 10 s in which a node finishes its calls, and the 30 s that closing may take.
const longestStop = 40 * time.Second

func TestTheUnitIsValidConfinedAndWaitsForTheClock(t *testing.T) {
	t.Parallel()
	need(t, "systemd-analyze")
	binary, dir := build(t), t.TempDir()
	text := strings.NewReplacer("/usr/local/bin/onceward", binary, "\\\n", "").Replace(read(t, "onceward.service"))
	unit := filepath.Join(dir, "onceward.service")
	must(t, os.WriteFile(unit, []byte(text), 0o644))
	// A setting that systemd does not know is only a warning.
	if warnings := run(t, "sh", "-c", `systemd-analyze verify "$0" 2>&1`, unit); strings.Contains(warnings, "onceward") {
		t.Error(warnings)
	}
	run(t, "systemd-analyze", "security", "--offline=true", "--threshold=17", unit)

	setting := func(name string) string {
		_, rest, _ := strings.Cut(text, "\n"+name+"=")
		value, _, _ := strings.Cut(rest, "\n")
		return value
	}
	for _, name := range []string{"Requires", "After"} {
		if !slices.Contains(strings.Fields(setting(name)), "systemd-time-wait-sync.service") {
			t.Errorf("%s=%s does not wait for the clock", name, setting(name))
		}
	}
	if stop, _ := time.ParseDuration(setting("TimeoutStopSec") + "s"); stop <= longestStop || setting("ProcSubset") != "" {
		t.Errorf("the node has %s to stop, and ProcSubset=%s", stop, setting("ProcSubset"))
	}

	addrs := testkit.Addresses(t, 4)
	command := strings.NewReplacer("/var/lib/"+setting("StateDirectory"), dir+"/data",
		"10.0.0.1:7400", addrs[0], "10.0.0.1:7401", addrs[1], "10.0.0.2:7401", addrs[2], "10.0.0.3:7401", addrs[3]).Replace(setting("ExecStart"))
	if !strings.Contains(command, "--data "+dir) || strings.Contains(command, "10.0.0.") {
		t.Fatalf("the command has a directory or an address that this test does not know: %s", command)
	}
	node := testkit.Start(t, "sh", "-ec", `cd "$1"; "$0" certs n1 --dir .; "$0" access add operator --role admin; exec env `+setting("Environment")+" "+command, binary, dir)
	testkit.Eventually(t, "the node listens", func() bool { return strings.Contains(node.Output(), "is listening") })
	if code := node.Stop(syscall.SIGTERM); code != 0 {
		t.Errorf("the node stopped with %d", code)
	}
}

type composeService struct {
	Command         []string
	Environment     map[string]string
	Healthcheck     struct{ Test []string }
	StopGracePeriod string `json:"stop_grace_period"`
	Volumes         []struct{ Type, Source, Target string }
}

// The test runs the commands in the file's opening comment. In place of Docker, it starts each node as a
// process, with the host's paths and free ports for those of the container.
func TestTheComposeFileStartsAHealthyClusterAndGivesEachNodeOnlyItsOwnKey(t *testing.T) {
	t.Parallel()
	need(t, "docker-compose")
	binary, dir, addrs := build(t), t.TempDir(), testkit.Addresses(t, 6)
	file := write(t, filepath.Join(dir, "compose.yaml"), read(t, "compose.yaml"))
	commands := strings.Join(regexp.MustCompile(`(?m)^#   .*\n`).FindAllString(read(t, file), -1), "")
	setUp, status, _ := strings.Cut(strings.ReplaceAll(commands, "#   ", ""), "docker compose up -d\n")
	shell := func(commands string) string {
		return run(t, "sh", "-ec", `cd "$1"; PATH=${0%/*}:$PATH; `+commands, binary, dir)
	}
	shell(setUp)

	services := decode[struct{ Services map[string]composeService }](t, shell("docker-compose config --format json")).Services
	var checks [][]string
	for i, name := range []string{"n1", "n2", "n3"} {
		s, mounted := services[name], ""
		outside := []string{"/onceward", binary, "n1:7401", addrs[3], "n2:7401", addrs[4], "n3:7401", addrs[5], ":7400", addrs[i], ":7401", addrs[3+i]}
		for _, v := range s.Volumes {
			if v.Type == "bind" {
				mounted += run(t, "find", v.Source, "-name", "*.key", "-printf", "%f ")
			} else {
				v.Source = filepath.Join(dir, v.Source)
			}
			outside = append(outside, v.Target+"/", v.Source+"/")
		}
		if grace, _ := time.ParseDuration(s.StopGracePeriod); mounted != name+".key " || grace <= longestStop || len(s.Healthcheck.Test) == 0 {
			t.Fatalf("%s can read %s, has %s to stop, and has the health check %q", name, mounted, grace, s.Healthcheck.Test)
		}
		inContainer := func(command ...string) []string {
			args := []string{"env", "ONCEWARD_ADDR=:7400"}
			for variable, value := range s.Environment {
				args = append(args, variable+"="+value)
			}
			args = append(args, command...)
			for j := range args {
				args[j] = strings.NewReplacer(outside...).Replace(args[j])
			}
			return args
		}
		serve := inContainer(append([]string{"/onceward"}, s.Command...)...)
		if !strings.Contains(strings.Join(serve, " "), "--data "+filepath.Join(dir, name)) {
			t.Fatalf("the data is not on the node's volume: %q", serve)
		}
		testkit.Start(t, serve[0], serve[1:]...)
		checks = append(checks, inContainer(s.Healthcheck.Test[1:]...))
		if i == 0 { // There is no quorum yet.
			wantRefused(t, "unavailable", append(checks[0], "--timeout=500ms")...)
		}
	}
	shell(strings.Replace(status, ":7400,:7401,:7402", fmt.Sprintf("%s,%s,%s", addrs[0], addrs[1], addrs[2]), 1))
	for _, check := range checks {
		run(t, check...)
	}
}

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// shell runs commands in a directory of its own, each with the same variables.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T) shell { return shell{t: t, dir: t.TempDir()} }

func (s shell) with(env ...string) shell {
	s.env = slices.Concat(s.env, env)
	return s
}

func (s shell) path(name string) string { return filepath.Join(s.dir, name) }

// want runs onceward, which must exit with code and print text. It returns all that
// was printed.
func (s shell) want(code int, text string, args ...string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), binary, args...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), s.env...)
	out, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != code || !strings.Contains(string(out), text) {
		s.t.Errorf("%q %q: exited with %d and printed %q; want %d and %q", s.env, args, got, out, code, text)
	}
	return string(out)
}

func (s shell) wantFiles(names ...string) {
	s.t.Helper()
	got, _ := filepath.Glob(s.path("*"))
	for i := range got {
		got[i] = filepath.Base(got[i])
	}
	if !slices.Equal(got, names) {
		s.t.Errorf("the directory has %q, want %q", got, names)
	}
}

func TestAMangledNameDoesNotRunAJobAgain(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	meant := map[string]string{"data": s.path("store"), "namespace": "jobs", "key": "invoices"}
	for flag, name := range meant {
		s = s.with(envflag.Variable(flag) + "=" + name)
	}
	job := []string{"--ttl", "1h", "--", "sh", "-c", "echo ran >> effects"}
	s.want(0, "", append([]string{"run"}, job...)...)

	for form, cause := range map[string]string{
		"NAME\r": "carriage return", "NAME ": "a space", "\ufeffNAME": "invisible", "NAME\u00a0": "invisible",
		`"NAME"`: "quotes", "NAME # nightly": "comment", "${PREFIX}NAME": "expanded",
	} {
		for flag, name := range meant {
			name = strings.Replace(form, "NAME", name, 1)
			s.with(envflag.Variable(flag)+"="+name).want(202, cause, append([]string{"run"}, job...)...)
			s.want(202, cause, append([]string{"run", "--" + flag, name}, job...)...)
		}
	}
	if effects, _ := os.ReadFile(s.path("effects")); string(effects) != "ran\n" {
		t.Errorf("the job's effects are %q, want one", effects)
	}
	s.wantFiles("effects", "store")
}

func TestEveryCommandRefusesMangledValues(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	unused := testkit.Addresses(t, 1)[0]
	// Each of these commands has a second mistake, so that none would go on serving if the check
	// were missing.
	for _, args := range [][]string{
		{"serve", "--listen", "none"}, {"dev", "--listen", "none"}, {"proxy"}, {"mcp"}, {"restore", "backup"},
		{"claim", "k"}, {"mark", "k"}, {"seal", "k"}, {"lookup", "k"}, {"list"},
	} {
		s.with("ONCEWARD_DATA="+s.path("store\r")).want(2, `ONCEWARD_DATA: "`+s.path(`store\r`)+`" ends in a carriage return`, args...)
		s.with("ONCEWARD_ADDR="+unused, "\ufeffONCEWARD_DATA="+s.path("store")).want(2, `"\ufeffONCEWARD_DATA" would be ignored`, args...)
	}
	s.want(2, "starts with a ~", "claim", "k", "--data", "~")
	s.wantFiles()

	s = s.with("ONCEWARD_DATA=" + s.path("store"))
	s.want(2, `key: "k " starts or ends`, "claim", "k ")
	s.want(2, "has a comment", "claim", "k", "--namespace", "jobs #1 nightly")
	s.with("ONCEWARD_JSON=true\r").want(0, `"claimed"`, "claim", "json", "--fingerprint", `{"$set":1}`)
	s.want(2, "--step: ", "claim", "--step", "'order-7/pay'")
	s.want(2, "--fingerprint: ", "claim", "k", "--fingerprint", "${AMOUNT} EUR")
	s.with(`ONCEWARD_FINGERPRINT="42"`).want(2, "quotes", "claim", "k")
	s.with("ONCEWARD_READ_ONLY=search # but not pay").want(2, "ONCEWARD_READ_ONLY: its value has a comment", "mcp")
	s.want(2, "--addr: its value has quotes", "status", "--addr", "'"+unused+"'")
	s.want(2, "must not be empty", "claim", "k", "--cluster", "\r")

	s.want(0, "claimed", "mark", "order #7", "--fingerprint", `"an ETag"`, "--note", " $HOME # any text\r")
	id := s.want(0, "", "status", "--json")
	_, id, _ = strings.Cut(id, `"cluster":"`)
	id, _, _ = strings.Cut(id, `"`)
	s.with("ONCEWARD_CLUSTER="+id+"\r").want(0, "committed", "lookup", "order #7")
}

func TestWhatIsStoredUnderAMangledNameCanBeReached(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	odd := s.with(`ONCEWARD_NAMESPACE="jobs"`)
	token := strings.TrimSpace(withoutNotice(odd.want(0, "", "claim", "k ", "--data", "store", "--verbatim", "--field", "token")))
	if err := os.Rename(s.path("store"), s.path("store\r")); err != nil {
		t.Fatal(err)
	}
	odd = odd.with("ONCEWARD_DATA=" + s.path("store\r"))

	odd.want(0, "pending", "lookup", "k ")
	odd.want(0, "in_doubt", "abandon", "k ", "--token", token)
	odd.want(0, `"k "`, "list")
	odd.want(0, "committed", "resolve", "k ", "--token", token, "--ran")
	odd.want(0, "Backed up 1 record", "backup", "backup")
	odd.want(0, "no damage", "check")
	odd.want(2, "--verbatim", "claim", "k ")
	odd.want(10, "replay", "claim", "k ", "--verbatim")

	// It may have run under the name that was meant, so "absent" would mislead.
	odd.want(2, "quotes", "lookup", "other")
	odd.want(2, "quotes", "list", "--prefix", "other")

	// Correcting the variable without renaming the directory would start an empty store.
	s.want(1, "stop that store and rename it", "claim", "k", "--data", "store")
	s.wantFiles("backup", "store\r")
}

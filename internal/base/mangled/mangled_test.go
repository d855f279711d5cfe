package mangled_test

import (
	"os"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/base/mangled"
)

func TestAMangledNameIsRefusedWithItsCause(t *testing.T) {
	for cause, names := range map[string][]string{
		"carriage return": {"jobs\r", "\r", "\"jobs\"\r"},
		"starts or ends":  {"jobs ", " jobs", "jobs\t", "jobs\n", "jobs\u00a0", "\u200bjobs", "jobs\u200e", "\ufeffjobs", "jobs\u3000", " "},
		"invisible":       {"jobs\r-7", "jobs\u200b-7", "jobs\u00a0-7", "/srv/\ufeffjobs"},
		"quotes":          {`"jobs"`, `'jobs'`, `""`, "“jobs”", `"jobs"-7`, `daily-"jobs"`},
		"comment":         {"jobs # nightly", "jobs #nightly", "jobs #", `"jobs" # nightly`, "# none"},
		"expanded":        {"$HOME/jobs", "${X}", "jobs-$month", "jobs$USER", "jobs-$(date +%F)", "jobs-`date`", "~", "~/jobs", "~ann/jobs"},
	} {
		for _, name := range names {
			if err := mangled.CheckName(name); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q: got %v, want %q", name, err, cause)
			}
		}
	}
}

func TestNamesThatPeopleMeanPass(t *testing.T) {
	for _, name := range []string{
		"", "pay-7", "two words", "order #7", "issue#a", "$42.00", "US$", "Outer$Inner", "O'Brien", "a~b", "~7", "notes.txt~",
		`{"id":"7"}`, "注文\u30007", "می\u200cخواهم", "👩\u200d💻", "❤\ufe0f", "POST /orders/{id}/pay",
	} {
		if err := mangled.CheckName(name); err != nil {
			t.Errorf("%q %v", name, err)
		}
	}
}

func TestMeantRemovesOnlyWhatWasAdded(t *testing.T) {
	for _, name := range []string{"my #7", "my #7\r", " my #7\u00a0", "\ufeff'my #7'", "\"my #7\"  # the store\r"} {
		if got := mangled.Meant(name); got != "my #7" {
			t.Errorf("%q: got %q", name, got)
		}
	}
}

func TestAVariableUnderAMangledNameIsRefused(t *testing.T) {
	for name, refused := range map[string]bool{
		"\ufeffA_DATA": true, "ï»¿A_DATA": true, "A_DATA ": true, "\tA_DATA": true, "export A_DATA": true, "\ufeffexport A_DATA": true, `"A_DATA"`: true,
		"A_DATA": false, "#A_DATA": false, "# A_DATA": false, "MY_A_DATA": false, "A_DATA_OLD": false,
	} {
		if err := mangled.CheckVariable([]string{name + "=x"}, "A_DATA"); (err != nil) != refused {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func TestEachPartOfAPathIsChecked(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, dir := range []string{"jobs", "jobs ", "Team #A", "James'", "$HOME", "~", "build$TAG"} {
		if err := os.Mkdir(dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for path, refused := range map[string]bool{
		"jobs /": true, "jobs /store": true, "$HOME/store": true, "~/store": true, "new$TAG/store": true, `"/srv/store"`: true, "build$TAG": true,
		"store #1 prod": true, "store#prod": true, "store ; prod": true, "store;": true, `store\r`: true,
		"build$TAG/store": false, "Team #A/store": false, "James'/store": false, "../my jobs/store": false, ".": false, "/": false,
	} {
		if err := mangled.CheckPath(path); (err != nil) != refused {
			t.Errorf("%q: got %v", path, err)
		}
	}
}

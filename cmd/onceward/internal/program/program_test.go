package program

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
)

// start writes ./script in a new directory, beside some faulty interpreters, and
// starts it. It returns what the script printed.
func start(t *testing.T, script string) (string, error) {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	if err := errors.Join(
		os.WriteFile("script", []byte(script), 0o700),
		os.WriteFile("shim", []byte("#!/usr/bin/env no-such-shell\n"), 0o700),
		os.WriteFile("plain", nil, 0o600),
	); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	cmd := exec.Command("./script", "hunter2")
	cmd.Stdout = &out
	err := Start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	return out.String(), err
}

func TestAScriptThatCannotStartIsToldWhy(t *testing.T) {
	type fault struct {
		script, cause string
		notFound      bool
	}
	faults := []fault{
		{"#!/bin/sh\r\necho ran\r\n", "CRLF", true},
		{"#!/bin/sh -e\r\necho ran\r\n", "CRLF", true},
		{"#!/usr/bin/env sh\r\necho ran\r\n", "CRLF", true},
		{"#!/bin/sh\recho ran\r", "CRLF", true},
		{"#!/no/such/shell hunter2\necho ran\n", `"/no/such/shell", which does not exist`, true},
		{"#!sh\necho ran\n", `"./sh", which does not exist`, true},
		{"#! /usr/bin/env no-such-shell", `"no-such-shell", which was not found in PATH`, true},
		{"#!/usr/bin/env -S TOKEN=hunter2 no-such-shell -e\n", `"no-such-shell", which was not found`, true},
		{"#!/usr/bin/env shim\n", `its interpreter "shim": its #! line names the interpreter "no-such-shell"`, true},
		{"#!./plain\n", "not executable", false},
		{"echo ran\n", "no #! line", false},
		{"\n#!/bin/sh\necho ran\n", "no #! line", false},
		{"", "no #! line", false},
		{"\uFEFF#!/bin/sh\necho ran\n", "byte order mark", false},
		{"\xff\xfe#\x00!\x00", "UTF-16", false},
		{"#!\necho ran\n", "names no interpreter", false},
		{"\x00\x01\x02", "this kind of machine", false},
	}
	if runtime.GOOS == "linux" {
		faults = append(faults, fault{"#!/usr/bin/env sh -e\necho ran\n", "env -S", true})
	}
	for _, f := range faults {
		out, err := start(t, f.script)
		if out != "" || err == nil || !strings.Contains(err.Error(), f.cause) || strings.Contains(err.Error(), "hunter2") || errors.Is(err, fs.ErrNotExist) != f.notFound {
			t.Errorf("%q printed %q, and its error is: %v", f.script, out, err)
		}
	}
}

func TestASoundScriptStarts(t *testing.T) {
	for _, line := range []string{
		"#!/bin/sh", "#! /bin/sh -e ", "#!/usr/bin/env\tsh ", "#!/usr/bin/env -S A=b sh -e",
		"#!/usr/bin/env -S -u HOME sh", "#!/usr/bin/env -S sed -n -e 2s/echo.//p -e 2q\r", `#!/usr/bin/env -S "sh" -e`, "#!/bin/sh\n# A later line may end in CR.\r",
	} {
		if out, err := start(t, line+"\necho ran\n"); out != "ran\n" || err != nil {
			t.Errorf("%q printed %q, and its error is: %v", line, out, err)
		}
	}
}

// Package mangled recognizes a name that an environment file has changed on its way.
//
// A shell, systemd, docker --env-file and dotenv libraries each read such a file in
// their own way, and keep different parts of a line. One name then has two
// spellings, which would be two stores, namespaces or keys, and the work would run
// once under each. Such a name is refused rather than repaired, because records may
// already be stored under either spelling.
package mangled

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	blank   = `[\pZ\pC]` // Any space, control character or character of no width.
	quote   = `["'‘’“”]`
	comment = `(?:^|` + blank + `)#(?:\D|$)` // "order #7" is a name.

	unexpanded = "has a variable or a command that no shell has expanded"
)

type fault struct {
	pattern *regexp.Regexp
	cause   string
}

var (
	// inAnyText are the faults that not even free text has on purpose.
	inAnyText = []fault{
		{regexp.MustCompile(`(\r|\\r)$`), "ends in a carriage return, as a line with a Windows line ending does"},
		{regexp.MustCompile(`^` + blank + `|` + blank + `$`), "starts or ends with a space or an invisible character"},
		{regexp.MustCompile(`\$[{(]|\$[A-Z_][A-Z0-9_]+\b`), unexpanded},
	}
	inNames = []fault{
		// A dollar sign in "$42" or "Outer$Inner" starts no variable.
		{regexp.MustCompile("`.*`|" + `\B\$[A-Za-z_]`), unexpanded},
		// Other characters of no width belong in emoji and in some scripts.
		{regexp.MustCompile(`[\p{Cc}\x{A0}\x{AD}\x{200B}\x{2060}\x{FEFF}]`), "has an invisible character in it"},
		{regexp.MustCompile(comment), "has a comment in it"},
		{quoted, "has quotes around it, which no shell has removed"},
		{regexp.MustCompile(`^~[a-z]*(?:/|$)`), "starts with a ~ that no shell has expanded"},
	}
	// Some readers of an environment file end a value at any "#", and others at a ";".
	inLabels = []fault{{regexp.MustCompile(`#|` + blank + `;|;$`), "has a comment in it"}}

	quoted = regexp.MustCompile(`^` + quote + `|` + quote + `$`)
)

// CheckName says what has happened to a name, if anything. The error continues a
// sentence that begins with the name, and does not repeat the name.
func CheckName(name string) error { return cmp.Or(CheckText(name), check(name, inNames)) }

// CheckLabel is [CheckName] for a namespace or a directory. Unlike a key, such as
// "order #7", those have no need of a character that may start a comment.
func CheckLabel(label string) error { return cmp.Or(CheckName(label), check(label, inLabels)) }

// CheckText is [CheckName] for free text, which may have quotes and several lines.
func CheckText(text string) error { return check(text, inAnyText) }

// CheckPath is [CheckLabel] for each part of a path, since a script builds paths from
// variables. A parent that exists may have an odd name, because the user may have no
// say in it, unless it stands beside the directory that was meant.
func CheckPath(path string) error {
	path = filepath.Clean(path)
	if err := CheckLabel(filepath.Base(path)); err != nil {
		return err
	}
	for dir := filepath.Dir(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		name := filepath.Base(dir)
		hasTwin := name != Meant(name) && exists(filepath.Join(filepath.Dir(dir), Meant(name)))
		if exists(dir) && !hasTwin && !strings.ContainsAny(name[:1], "$~") {
			continue
		}
		if err := CheckLabel(name); err != nil {
			return fmt.Errorf("has a part that %w", err)
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func check(text string, faults []fault) error {
	for _, f := range faults {
		if f.pattern.MatchString(text) {
			return errors.New(f.cause)
		}
	}
	return nil
}

// Quoted reports whether text starts or ends with a quotation mark.
func Quoted(text string) bool { return quoted.MatchString(text) }

var additions = regexp.MustCompile(`^(?:` + blank + `|` + quote + `)+|(?:` + blank + `|` + quote + `)*(?:` + comment + `.*)?$`)

// Meant returns a name without what an environment file may have put around it.
func Meant(name string) string { return additions.ReplaceAllString(name, "") }

// variableName matches a name with a byte order mark, a space, a quote or "export"
// around it. A line that was commented out does not match.
var variableName = regexp.MustCompile(`^[^\w#]*(?:export\s+)?(\w+)\W*$`)

// CheckVariable refuses an environment, in the form of [os.Environ], that sets the
// variable under a mangled name. The setting would otherwise be ignored in silence.
func CheckVariable(environ []string, variable string) error {
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		if name != variable && strings.Contains(name, variable) && variableName.ReplaceAllString(name, "$1") == variable {
			return fmt.Errorf("the variable %+q would be ignored; name it exactly %s, and save its file without a byte order mark", name, variable)
		}
	}
	return nil
}

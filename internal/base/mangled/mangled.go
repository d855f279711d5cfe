// Package mangled recognises a name that was garbled on its way from an environment file, such as
// one that still has its quotes or a carriage return.
//
// Shells, systemd, docker --env-file and dotenv libraries each parse such a file in their own way,
// and keep different parts of a line. One name can then arrive in two spellings. Those would be two
// stores, namespaces or keys, and the work would run once under each. A mangled name is refused
// rather than repaired, because records may already be stored under either spelling.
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
	blank   = `[\pZ\pC]` // any space, control character or zero-width character
	quote   = `["'‘’“”]`
	comment = `(?:^|` + blank + `)#(?:\D|$)` // A # before a digit, as in "order #7", starts no comment.

	unexpanded = "has a variable or a command that no shell has expanded"
)

// symptom is one sign that a value has been mangled, with the words that explain it to the user.
type symptom struct {
	pattern *regexp.Regexp
	cause   string
}

var (
	// inAnyText are the symptoms that nobody writes on purpose, even in free text.
	inAnyText = []symptom{
		{regexp.MustCompile(`(\r|\\r)$`), "ends in a carriage return, as a line with a Windows line ending does"},
		{regexp.MustCompile(`^` + blank + `|` + blank + `$`), "starts or ends with a space or an invisible character"},
		{regexp.MustCompile(`\$[{(]|\$[A-Z_][A-Z0-9_]+\b`), unexpanded},
	}
	inNames = []symptom{
		// A dollar sign in "$42" or "Outer$Inner" starts no variable.
		{regexp.MustCompile("`.*`|" + `\B\$[A-Za-z_]`), unexpanded},
		// The other zero-width characters are allowed, since emoji and some scripts need them.
		{regexp.MustCompile(`[\p{Cc}\x{A0}\x{AD}\x{200B}\x{2060}\x{FEFF}]`), "has an invisible character in it"},
		{regexp.MustCompile(comment), "has a comment in it"},
		{quoted, "has quotes around it, which no shell has removed"},
		{regexp.MustCompile(`^~[a-z]*(?:/|$)`), "starts with a ~ that no shell has expanded"},
	}
	// Some readers of an environment file end a value at any "#", and others at a ";".
	inLabels = []symptom{{regexp.MustCompile(`#|` + blank + `;|;$`), "has a comment in it"}}

	quoted = regexp.MustCompile(`^` + quote + `|` + quote + `$`)
)

// CheckName returns an error if a name, such as a key, looks mangled. The error does not repeat the
// name. It continues a sentence whose subject is the name, as in "has a comment in it".
func CheckName(name string) error { return cmp.Or(CheckText(name), check(name, inNames)) }

// CheckLabel is [CheckName] for a namespace or a directory. It also refuses anything that could
// start a comment. A key such as "order #7" may need those characters, but a label does not.
func CheckLabel(label string) error { return cmp.Or(CheckName(label), check(label, inLabels)) }

// CheckText is [CheckName] for free text, which may have quotes and several lines.
func CheckText(text string) error { return check(text, inAnyText) }

// CheckPath is [CheckLabel] for each part of a path, since scripts build paths from variables.
//
// A parent directory that exists may have an odd name, because the user may have no say in it. It
// is still checked if it starts with $ or ~, or if a directory with the intended name exists beside
// it.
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

func check(text string, symptoms []symptom) error {
	for _, f := range symptoms {
		if f.pattern.MatchString(text) {
			return errors.New(f.cause)
		}
	}
	return nil
}

// Quoted reports whether text starts or ends with a quotation mark.
func Quoted(text string) bool { return quoted.MatchString(text) }

var additions = regexp.MustCompile(`^(?:` + blank + `|` + quote + `)+|(?:` + blank + `|` + quote + `)*(?:` + comment + `.*)?$`)

// Meant returns the name that was probably intended. It strips the spaces, quotes and comment that
// an environment file may have left around it.
func Meant(name string) string { return additions.ReplaceAllString(name, "") }

// variableName matches a name with a byte order mark, a space, a quote or "export"
// around it. A line that was commented out does not match.
var variableName = regexp.MustCompile(`^[^\w#]*(?:export\s+)?(\w+)\W*$`)

// CheckVariable returns an error if environ, which has the form of [os.Environ], sets the variable
// under a mangled name. That setting would otherwise be silently ignored.
func CheckVariable(environ []string, variable string) error {
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		if name != variable && strings.Contains(name, variable) && variableName.ReplaceAllString(name, "$1") == variable {
			return fmt.Errorf("the variable %+q would be ignored; name it exactly %s, and save its file without a byte order mark", name, variable)
		}
	}
	return nil
}

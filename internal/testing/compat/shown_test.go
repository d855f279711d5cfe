package compat

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	code = regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	word = regexp.MustCompile(`\w[\w-]*`)

	// These find the name in a line of go.txt. A program can use a member without
	// naming its type, and a doc may show a constant by its text.
	declared = regexp.MustCompile(`^pkg [^,]+, (?:method \(\*?|\w+ )(\w+)`)
	member   = regexp.MustCompile(`(?:, method \(.*?\) | (?:struct|interface), (?:embedded \*?(?:\w+\.)?)?)([A-Z]\w*)`)
	text     = regexp.MustCompile(`, const .* = "(.+)"$`)
)

// shownIn returns the Go features whose names are in the code of docs. The contract
// writes FreeStep as free_step, so case, hyphens and underscores do not count.
func shownIn(docs string, features []string) []string {
	fold := strings.NewReplacer("_", "", "-", "").Replace
	words := map[string]bool{}
	for _, name := range word.FindAllString(strings.Join(code.FindAllString(docs, -1), " "), -1) {
		words[strings.ToLower(fold(name))] = true
	}
	return slices.DeleteFunc(slices.Clone(features), func(feature string) bool {
		shown := func(name *regexp.Regexp) bool {
			match := name.FindStringSubmatch(feature)
			return match != nil && words[strings.ToLower(fold(match[1]))]
		}
		if member.MatchString(feature) {
			return !shown(member)
		}
		return !shown(declared) && !shown(text)
	})
}

func userDocs(t *testing.T) string {
	pages, _ := filepath.Glob(root + "/docs/*.md")
	// The design names folders, such as base, and the clients' pages have names of their own. None shows users a Go name.
	pages = slices.DeleteFunc(pages, func(path string) bool {
		return slices.Contains([]string{"design.md", "python.md", "typescript.md"}, filepath.Base(path))
	})
	guides, _ := filepath.Glob(root + "/docs/guides/*.md")
	var docs []byte
	for _, path := range slices.Concat(pages, guides, []string{root + "/README.md"}) {
		page, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		docs = append(docs, page...)
	}
	return string(docs)
}

func TestOnlyNamesThatTheDocsShowArePromised(t *testing.T) {
	shown := []string{
		"pkg api/once, func Do[T any](Hidden)", "pkg api, type Commit struct, FreeStep bool", "pkg api, method (*Store) Close() error",
		"pkg api, type Result struct, embedded Answer", "pkg api, type Op interface, unexported methods",
		`pkg api, const StateInDoubt State = "in_doubt"`,
	}
	hidden := []string{"pkg api, const Hidden Op = 1", "pkg api, type Op struct, Hidden bool", "pkg api, method (Op) Hidden()"}
	const docs = "Nothing is Hidden from `once.Do` or `commit --free-step`, if `in_doubt`.\n```go\nvar op api.Op\nresult.Answer, store.Close()\n```\n"
	if got := shownIn(docs, slices.Concat(shown, hidden)); !slices.Equal(got, shown) {
		t.Errorf("got %q", got)
	}
}

package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	codeBlock   = regexp.MustCompile("(?s)```(?:go|python)\n(.*?)```")
	exampleLink = regexp.MustCompile(`\[whole example\]\((.*?(?:_test\.go|\.py))\)`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestEachGuidesCodeIsPartOfTheExampleThatItLinksTo(t *testing.T) {
	guides, _ := filepath.Glob("guides/*.md")
	blocks := 0
	for _, guide := range guides {
		text := read(t, guide)
		for _, block := range codeBlock.FindAllStringSubmatch(text, -1) {
			blocks++
			link := exampleLink.FindStringSubmatch(text)
			if link == nil || !strings.Contains(read(t, filepath.Join("guides", link[1])), block[1]) {
				t.Errorf("%s has code that its example does not:\n%s", guide, block[1])
			}
		}
	}
	if blocks == 0 {
		t.Error("no guide has any code")
	}
}

package manual_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var (
	project = os.DirFS("../..")
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// Code and messages name pages by their path.
	mention  = regexp.MustCompile(`\b(docs/[\w/-]+\.md)(?:#([\w-]+))?`)
	notInURL = regexp.MustCompile(`[^\w -]`)
)

func read(name string) string { return string(must(fs.ReadFile(project, name))) }

func hasAnchor(page, anchor string) bool {
	for _, found := range heading.FindAllStringSubmatch(read(page), -1) {
		if strings.ReplaceAll(notInURL.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestLinksLeadSomewhereAndEveryPageIsInTheContents(t *testing.T) {
	contents := read("docs/README.md")
	err := fs.WalkDir(project, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && name != "." && strings.HasPrefix(entry.Name(), ".") && entry.IsDir() {
			return fs.SkipDir
		}
		follow := func(pattern *regexp.Regexp, from string) {
			for _, found := range pattern.FindAllStringSubmatch(read(name), -1) {
				target := path.Join(from, found[1])
				if found[1] == "" {
					target = name
				}
				if _, err := fs.Stat(project, target); err != nil || found[2] != "" && !hasAnchor(target, found[2]) {
					t.Errorf("%s: %s leads nowhere", name, found[0])
				}
			}
		}
		switch path.Ext(name) {
		case ".md":
			follow(link, path.Dir(name))
			if page, ok := strings.CutPrefix(name, "docs/"); ok && page != "README.md" && !strings.Contains(contents, "("+page+")") {
				t.Errorf("docs/README.md does not list %s", page)
			}
		case ".go", ".py", ".yml":
			follow(mention, ".")
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

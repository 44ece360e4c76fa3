package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/certwright/certwright/internal/core/lazy"
)

var (
	colonTerm = lazy.Regexp(`(?:[^\s:\[\]]|\[[^\]]*\])+`)
	subscript = lazy.Regexp(`^(.+)\[(?:(-?\d+)|(\d*)[:-](\d*))\]$`)
)

// Limit returns the hosts that an Ansible pattern selects, in inventory order. Ansible
// only warns of a name that matches nothing; here it is an error, since a slip in
// "!node3" would otherwise change the very host that was to be spared.
func (inv *Inventory) Limit(pattern string) ([]string, error) {
	terms, err := inv.terms(pattern)
	if err != nil {
		return nil, err
	}
	selected := map[string]bool{}
	if !slices.ContainsFunc(terms, func(term string) bool { return term[0] != '!' && term[0] != '&' }) {
		terms = append(terms, all)
	}
	// Unions come first, wherever they stand.
	slices.SortStableFunc(terms, func(a, b string) int { return strings.IndexByte("&!", a[0]) - strings.IndexByte("&!", b[0]) })
	for _, term := range terms {
		names, err := inv.match(strings.TrimLeft(term, "!&"))
		if err != nil {
			return nil, fmt.Errorf("--limit: %w", err)
		}
		matched := map[string]bool{}
		for _, name := range names {
			matched[name] = true
		}
		if op := term[0]; op == '!' || op == '&' {
			maps.DeleteFunc(selected, func(name string, _ bool) bool { return matched[name] == (op == '!') })
		} else {
			maps.Copy(selected, matched)
		}
	}
	hosts := slices.DeleteFunc(slices.Clone(inv.Groups[all]), func(name string) bool { return !selected[name] })
	if len(hosts) == 0 {
		return nil, fmt.Errorf("--limit %q leaves no host", pattern)
	}
	return hosts, nil
}

func (inv *Inventory) terms(pattern string) (terms []string, err error) {
	parts := strings.Split(pattern, ",")
	bare := strings.TrimLeft(strings.TrimSpace(pattern), "!&")
	if _, err := netip.ParseAddr(bare); len(parts) == 1 && err != nil && inv.Hosts[bare] == nil {
		parts = colonTerm().FindAllString(pattern, -1)
	}
	for _, part := range parts {
		if file, ok := strings.CutPrefix(strings.TrimSpace(part), "@"); ok {
			if part, err = readText(file); err != nil {
				return nil, fmt.Errorf("--limit: %w", err)
			}
		}
		terms = append(terms, strings.Fields(part)...)
	}
	if len(terms) == 0 {
		return nil, fmt.Errorf("--limit %q names no host; leave it out to take them all", pattern)
	}
	return terms, nil
}

func (inv *Inventory) match(term string) ([]string, error) {
	fits := func(name string) bool {
		ok, _ := path.Match(strings.ReplaceAll(term, "[!", "[^"), name)
		return ok || name == term
	}
	if expr, ok := strings.CutPrefix(term, "~"); ok {
		re, err := regexp.Compile(`^(?:` + expr + `)`)
		if err != nil {
			return nil, err
		}
		fits = re.MatchString
	} else if m := subscript().FindStringSubmatch(term); m != nil {
		return inv.slice(m[1], m[2], m[3], m[4])
	}
	var names []string
	isGroup := false
	for _, name := range slices.Sorted(maps.Keys(inv.Groups)) {
		if fits(name) {
			isGroup, names = true, append(names, inv.Groups[name]...)
		}
	}
	if !isGroup || strings.ContainsAny(term, "~.?*[") {
		names = append(names, slices.DeleteFunc(slices.Clone(inv.Groups[all]), func(name string) bool { return !fits(name) })...)
	}
	if len(names) == 0 && !isGroup && !IsLocalhost(term) {
		return nil, fmt.Errorf("no host or group of the inventory matches %q", term)
	}
	return names, nil
}

// slice picks by position, as in etcd[0] or etcd[1:2]. Both ends count.
func (inv *Inventory) slice(term, only, from, to string) ([]string, error) {
	names, err := inv.match(term)
	if err != nil {
		return nil, err
	}
	if only != "" {
		if name, ok := element(names, only); ok {
			return []string{fmt.Sprint(name)}, nil
		}
		return nil, fmt.Errorf("%s has %d hosts, so there is no %[1]s[%[3]s]", term, len(names), only)
	}
	first, _ := strconv.Atoi(from)
	last, _ := strconv.Atoi(cmp.Or(to, strconv.Itoa(len(names))))
	end := min(last, len(names)-1) + 1
	return names[min(first, end):end], nil
}

package site

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/words"
)

// differences compares a saved plan with the one that p gives now. What has been done already is no difference.
func (s *Saved) differences(now *Saved, p *Plan) (diff words.Tally) {
	const directory = "the CA directory"
	add := func(who string, lines ...string) {
		for _, line := range lines {
			diff.Add(line, who)
		}
	}
	if s.CAHost != now.CAHost || s.CADir != now.CADir {
		add(directory, fmt.Sprintf("planned for %s on %s, now %s on %s", s.CADir, s.CAHost, now.CADir, now.CAHost))
		return diff
	}
	// A CA that this plan has made cannot be told from any other, except by the directory's word.
	begun := p.CA.State.Plan == s.Stamp(p.CA.State.Generation)
	if !begun {
		add(directory, compareFields(s.CAs, now.CAs)...)
		if !slices.Equal(s.Tokens, now.Tokens) {
			add(directory, fmt.Sprintf("the tokens that are given: planned %v, now %v", s.Tokens, now.Tokens))
		}
	}
	add(directory, compare(s.Changes, now.Changes, func(change.Change) bool { return begun })...)
	for _, name := range keysOf(s.Hosts, now.Hosts) {
		switch survey := p.Surveys[name]; {
		case p.Failures[name] != nil:
		case survey == nil:
			add(name, "the plan changes it, but the inventory no longer has files for it")
		default:
			add(name, compare(s.Hosts[name], now.Hosts[name], survey.Report.Have.Made)...)
		}
	}
	return diff
}

func compare(planned, now []change.Change, done func(change.Change) bool) (lines []string) {
	say := func(c change.Change) string { return fmt.Sprintf("%s %s (%s)", c.Action, c.Path, c.Why()) }
	like := func(c change.Change) func(change.Change) bool {
		return func(other change.Change) bool { return other.Path == c.Path && other.Action == c.Action }
	}
	for _, c := range now {
		if i := slices.IndexFunc(planned, like(c)); i < 0 {
			lines = append(lines, "not in the plan: "+say(c))
		} else if !slices.ContainsFunc(planned, func(old change.Change) bool { return old.Same(c) && old.After == c.After }) {
			lines = append(lines, fmt.Sprintf("%s %s: %s", c.Action, c.Path, strings.Join(compareFields(fields(planned[i]), fields(c)), "; ")))
		}
	}
	for _, c := range planned {
		if !slices.ContainsFunc(now, like(c)) && !done(c) {
			lines = append(lines, "planned, but no longer called for: "+say(c))
		}
	}
	return lines
}

// fields returns what is compared of a change, under the names that the file has.
func fields(c change.Change) map[string]string {
	all := map[string]string{"reason": c.Why(), "after": c.After}
	data, _ := json.Marshal(c.Outcome) // It has only strings.
	_ = json.Unmarshal(data, &all)
	return all
}

func compareFields(planned, now map[string]string) (lines []string) {
	for _, name := range keysOf(planned, now) {
		if planned[name] != now[name] {
			lines = append(lines, fmt.Sprintf("%s: planned [%s], now [%s]", name, oneLine(planned[name]), oneLine(now[name])))
		}
	}
	return lines
}

func oneLine(text string) string {
	return cmp.Or(strings.ReplaceAll(strings.TrimSpace(text), "\n", ", "), "none")
}

func keysOf[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

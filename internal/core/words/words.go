// Package words helps to word messages: lists of hosts, and the name that a typo meant.
package words

import (
	"fmt"
	"math"
	"strings"

	"github.com/hbollon/go-edlib"
)

// Nearest returns the candidate that word is most likely a slip for, or "" if none is close.
func Nearest(word string, candidates []string) string {
	const longest = 200
	if len(word) > longest {
		return ""
	}
	word = strings.ToLower(word)
	best, bestDistance := "", math.MaxInt
	for _, candidate := range candidates {
		c := strings.ToLower(candidate)
		d := edlib.OSADamerauLevenshteinDistance(word, c)
		related := min(len(word), len(c)) >= 3 && (strings.Contains(c, word) || strings.Contains(word, c))
		if d < bestDistance && (related || d <= max(1, (len(c)+1)/3)) {
			best, bestDistance = candidate, d
		}
	}
	return best
}

// List names hosts in a message, and cuts a long list short.
func List(hosts []string) string {
	const most = 10
	if len(hosts) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(hosts[:most], ", "), len(hosts)-most)
	}
	return strings.Join(hosts, ", ")
}

// A Tally lists which hosts have what, for messages.
type Tally []struct {
	What  string
	Hosts []string
}

func (t *Tally) Add(what string, hosts ...string) {
	for i := range *t {
		if (*t)[i].What == what {
			(*t)[i].Hosts = append((*t)[i].Hosts, hosts...)
			return
		}
	}
	*t = append(*t, Tally{{what, hosts}}...)
}

func (t Tally) String() string {
	var lines []string
	for _, row := range t {
		lines = append(lines, List(row.Hosts)+": "+row.What)
	}
	return Indented(lines, 30)
}

// Indented lists lines in a message, and cuts the list short after most. It ends with no newline.
func Indented(lines []string, most int) string {
	if len(lines) == 0 {
		return ""
	}
	text := "  " + strings.Join(lines[:min(len(lines), most)], "\n  ")
	if len(lines) > most {
		text += fmt.Sprintf("\n  and %d more", len(lines)-most)
	}
	return text
}

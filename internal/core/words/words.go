// Package words helps to word messages: lists of hosts, and the name that a typo meant.
package words

import (
	"fmt"
	"math"
	"strings"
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
		d := Distance(word, c)
		related := min(len(word), len(c)) >= 3 && (strings.Contains(c, word) || strings.Contains(word, c))
		if d < bestDistance && (related || d <= max(1, (len(c)+1)/3)) {
			best, bestDistance = candidate, d
		}
	}
	return best
}

// Distance counts the insertions, deletions, substitutions and swaps that turn a into b.
func Distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			if i == 0 || j == 0 {
				d[i][j] = i + j
				continue
			}
			d[i][j] = min(d[i-1][j], d[i][j-1], d[i-1][j-1]) + 1
			if a[i-1] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-1][j-1])
			}
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-2][j-2]+1)
			}
		}
	}
	return d[len(a)][len(b)]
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
	const most = 30
	var lines []string
	for _, row := range t[:min(len(t), most)] {
		lines = append(lines, fmt.Sprintf("  %s: %s", List(row.Hosts), row.What))
	}
	if len(t) > most {
		lines = append(lines, fmt.Sprintf("  and %d more", len(t)-most))
	}
	return strings.Join(lines, "\n")
}

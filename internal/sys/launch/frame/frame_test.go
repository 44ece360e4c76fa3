package frame

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestOnlyTheAnswerIsKeptWhereverWritesEnd(t *testing.T) {
	const result = `{"msg":"certwright-launch: error no"}`
	flood := strings.Repeat(`{"event":"login"}`+"\n", 500)
	for output, want := range map[string]string{
		flood + "no line end" + mark + resultWord + result + "\n" + flood: result + "[] <nil>",
		mark + resultWord + `{"a":` + "\n" + flood:                        "was cut short",
		mark + resultWord + "{}\n" + mark + "missing a b\n":               "[missing a b] <nil>",
		"Welcome\n" + flood: `the host said: "Welcome\n{`,
	} {
		for _, size := range []int{1, 7, len(mark), 4096} {
			var s Sieve
			for piece := range slices.Chunk([]byte(output), size) {
				_, _ = s.Write(piece)
			}
			got, words, err := Parse(s.Bytes(), nil)
			if text := string(got) + fmt.Sprint(words, err); !strings.Contains(text, want) || len(s.noise)+len(s.carry)+len(s.answer) > 2*quoted {
				t.Errorf("in pieces of %d: got %.200s, want %s", size, text, want)
			}
		}
	}
}

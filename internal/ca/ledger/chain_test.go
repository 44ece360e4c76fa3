package ledger_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ca/ledger"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(path string, data []byte) { must(0, os.WriteFile(path, data, 0o600)) }

// record commits an entry for each serial.
func record(dir string, serials ...string) {
	s := must(store.Open(dir, store.Options{Now: time.Now(), Origin: cadir.Origin{Actor: "jo@desk", Reason: `say "why"`, Run: "r"}}))
	defer s.Close()
	for _, serial := range serials {
		s.Ledger.Record(cadir.Entry{Event: cadir.Issued, Serial: serial})
	}
	must(0, s.Commit())
}

func verify(path, head string) *cadir.Verdict {
	c := must(ledger.OpenCopy(path))
	defer c.Close()
	return must(c.Verify(head))
}

const format1 = `{"event":"issued","serial":"old1"}` + "\n" + `{"event":"iss` + "\n" + `{"event":"issued","serial":"old2"}` + "\n" + `{"event":"se`

// chained returns a directory whose ledger has three entries after start.
func chained(t *testing.T, start string) (dir, file string) {
	dir = t.TempDir()
	file = filepath.Join(dir, cadir.LedgerFile)
	write(file, []byte(start))
	record(dir, "1", "2")
	record(dir, "3")
	return dir, file
}

func TestTheChainIsAsTheManualSays(t *testing.T) {
	dir, file := chained(t, format1)
	data := string(must(os.ReadFile(file)))
	head, own := "", regexp.MustCompile(`,"hash":"[0-9a-f]{64}"}$`)
	for line := range strings.SplitSeq(strings.TrimSpace(data), "\n") {
		head = fmt.Sprintf("%x", sha256.Sum256([]byte(head+own.ReplaceAllString(line, "}"))))
	}
	if v := verify(dir, ""); !v.OK || v.Head != head || v.Entries != 7 || v.Unchained != 4 || !strings.HasPrefix(data, format1+"\n") {
		t.Errorf("got %+v, want the head %s, for\n%s", v, head, data)
	}
}

func TestEveryEditIsFound(t *testing.T) {
	for _, start := range []string{"", format1} {
		_, file := chained(t, start)
		whole, edited := must(os.ReadFile(file)), filepath.Join(t.TempDir(), "copy")
		head := verify(file, "").Head
		found := func(what string, data []byte, head string) {
			t.Helper()
			if write(edited, data); verify(edited, head).OK {
				t.Errorf("%s is not found:\n%s", what, data)
			}
		}
		for i := range whole {
			data := slices.Clone(whole)
			data[i] ^= 1
			found(fmt.Sprint("a change of byte ", i), data, "")
			if i < len(whole)-1 {
				found(fmt.Sprint("a cut at byte ", i), whole[:i], head)
			}
		}
		lines := slices.Collect(bytes.Lines(whole))
		for i := range lines {
			found(fmt.Sprint("a copy of line ", i), bytes.Join(slices.Insert(slices.Clone(lines), i, lines[i]), nil), "")
			if i < len(lines)-1 {
				found(fmt.Sprint("the removal of line ", i), bytes.Join(slices.Delete(slices.Clone(lines), i, i+1), nil), "")
				moved := slices.Clone(lines)
				moved[i], moved[i+1] = moved[i+1], moved[i]
				found(fmt.Sprint("the move of line ", i), bytes.Join(moved, nil), "")
			}
		}
		found("an entry without a hash", append(slices.Clone(whole), `{"event":"issued"}`+"\n"...), "")
		found("the removal of all hashes", regexp.MustCompile(`,"hash":"\w+"`).ReplaceAll(whole, nil), "")
		for what, data := range map[string][]byte{"CRLF": bytes.ReplaceAll(whole, []byte("\n"), []byte("\r\n")), "a byte order mark": append([]byte("\ufeff"), whole...), "no last line break": bytes.TrimSpace(whole)} {
			if write(edited, data); verify(edited, head).Head != head {
				t.Errorf("a copy with %s fails", what)
			}
		}
	}
}

func TestAKeptHeadFindsARewrittenChain(t *testing.T) {
	dir, file := chained(t, "")
	kept := verify(dir, "").Head
	if record(dir, "4"); !verify(dir, kept).OK {
		t.Error("a head is worthless after the next entry")
	}
	forged := t.TempDir()
	record(forged, "1", "7", "3", "4")
	write(file, must(os.ReadFile(filepath.Join(forged, cadir.LedgerFile))))
	if !verify(file, "").OK || verify(file, kept).OK || verify(dir, "").OK {
		t.Error("only the kept head and the directory's own can tell")
	}
	// The next run does not cover it up.
	if record(dir, "5"); !strings.Contains(fmt.Sprint(verify(file, "").Notes), "was not as it had been left") {
		t.Errorf("got %+v", verify(file, ""))
	}
}

func TestWhatACrashLeavesVerifies(t *testing.T) {
	dir, file := chained(t, "")
	extent := filepath.Join(dir, cadir.ExtentFile)
	before, noted := must(os.ReadFile(file)), must(os.ReadFile(extent))
	record(dir, "4", "5", "6")
	appended := must(os.ReadFile(file))[len(before):]
	var tails [][]byte
	for i := 0; i < len(appended); i += 7 {
		holed := slices.Clone(appended)
		clear(holed[i:min(i+40, len(holed))])
		tails = append(tails, appended[:i], holed)
	}
	for _, tail := range append(tails, appended[:len(appended)-1], make([]byte, 3<<20)) {
		write(file, slices.Concat(before, tail))
		write(extent, noted)
		crashed := verify(dir, "")
		record(dir, "7")
		if next := verify(dir, crashed.Head); !crashed.OK || !next.OK || len(next.Notes) > 0 || !bytes.HasPrefix(must(os.ReadFile(file)), before) {
			t.Fatalf("after %.600q: %+v, and then %+v", tail, crashed, next)
		}
	}
}

package proc

import (
	"slices"
	"strings"
	"testing"
)

func TestAFlagIsFoundHoweverItIsSpelled(t *testing.T) {
	args := strings.Fields("etcd --key-file=a --key-files=x -key-file b --key_file=c_d key-file=e --key-file")
	if got := Flags(args, "key-file"); !slices.Equal(got, []string{"a", "b", "c_d", "e"}) {
		t.Errorf("got %q", got)
	}
	if last, none := Flag(args, "key-file"), Flag(args, "key"); last != "e" || none != "" {
		t.Errorf("got %q and %q", last, none)
	}
}

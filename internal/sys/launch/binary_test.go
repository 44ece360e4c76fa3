package launch

import (
	"bytes"
	"os"
	"os/exec"
	"testing"
)

// Two builds with one name would let a host go on running the older.
func TestTheHeadOfABinaryHoldsTheHashOfAllOfIt(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	id, err := exec.Command("go", "tool", "buildid", self).Output()
	if id = bytes.TrimSpace(id); err != nil || len(id) < 40 {
		t.Fatalf("the build ID is %q: %v", id, err)
	}
	binary, err := os.ReadFile(self)
	if err != nil || !bytes.Contains(binary[:headSize], id) {
		t.Fatalf("the first %d bytes lack the build ID %s: %v", headSize, id, err)
	}
}

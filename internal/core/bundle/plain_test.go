package bundle

import (
	"testing"
	"time"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
)

func TestUnpackHasALimit(t *testing.T) {
	if _, err := UnpackPlain(mt.Must(PackPlain([]Member{{"a", make([]byte, MaxSize), 0o600}}, time.Unix(1, 0), false))); err == nil {
		t.Error("a tarball past the limit was read")
	}
}

func FuzzTarball(f *testing.F) {
	seed := []Member{{"b", []byte("key"), 0o600}, {"a", nil, 0o644}}
	f.Add(mt.Must(PackPlain(seed, time.Unix(1, 0), true)), []byte("content"))
	f.Fuzz(func(t *testing.T, tarball, content []byte) {
		_, _ = UnpackPlain(tarball) // It must return, whatever it says.
		members := []Member{{"file", content, 0o600}}
		if !SameMembers(mt.Must(UnpackPlain(mt.Must(PackPlain(members, time.Unix(1, 0), true)))), members) {
			t.Fatal("the member does not come back")
		}
	})
}

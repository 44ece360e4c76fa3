package hostkit

import (
	"testing"
	"time"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
)

func TestUnpackHasALimit(t *testing.T) {
	if _, err := Unpack(mt.Must(Pack([]Member{{"a", make([]byte, maxUnpacked), private}}, time.Unix(1, 0), false))); err == nil {
		t.Error("a tarball past the limit was read")
	}
}

func FuzzTarball(f *testing.F) {
	seed := []Member{{"b", []byte("key"), private}, {"a", nil, public}}
	f.Add(mt.Must(Pack(seed, time.Unix(1, 0), true)), []byte("content"))
	f.Fuzz(func(t *testing.T, tarball, content []byte) {
		_, _ = Unpack(tarball) // It must return, whatever it says.
		members := []Member{{"file", content, private}}
		if !sameMembers(mt.Must(Unpack(mt.Must(Pack(members, time.Unix(1, 0), true)))), members) {
			t.Fatal("the member does not come back")
		}
	})
}

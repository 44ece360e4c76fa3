package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/pki"
)

const goodManifest = `{"version": 1, "view": {}}`

// archive returns a tar file with a manifest, and members of zeros.
func archive(t testing.TB, manifest string, members ...tar.Header) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for i, h := range append([]tar.Header{{Name: manifestName, Size: int64(len(manifest))}}, members...) {
		data := make([]byte, h.Size)
		if i == 0 {
			data = []byte(manifest)
		}
		if err := w.WriteHeader(&h); err != nil {
			t.Fatal(err)
		}
		_, _ = w.Write(data) // A buffer takes everything.
	}
	_ = w.Close()
	return out.Bytes()
}

func zipped(data []byte) []byte {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

func TestUnpackRefuses(t *testing.T) {
	many := func(n int, size int64) (members []tar.Header) {
		for i := range n {
			members = append(members, tar.Header{Name: fmt.Sprint("files/", i), Size: size})
		}
		return members
	}
	for _, tt := range []struct {
		want string
		data []byte
	}{
		{"outside the root", archive(t, goodManifest, tar.Header{Name: "/etc/passwd"})},
		{"outside the root", archive(t, goodManifest, tar.Header{Name: "files/../../x"})},
		{"not a regular file", archive(t, goodManifest, tar.Header{Name: "files/a", Typeflag: tar.TypeSymlink, Linkname: "/etc"})},
		{"repeated", archive(t, goodManifest, tar.Header{Name: "files/a"}, tar.Header{Name: "files/a"})},
		{"more than 1000 members", archive(t, goodManifest, many(MaxMembers, 0)...)},
		{"too large", archive(t, goodManifest, many(1, 3*pki.MaxFileSize)...)},
		{"unpacks to more than", archive(t, goodManifest, many(17, 2*pki.MaxFileSize)...)},
		{"format version 2", archive(t, `{"version": 2, "view": "of another shape"}`)},
		{"manifest is missing or damaged", archive(t, `{"version": 1}`)},
		{"manifest is missing or damaged", archive(t, `{"version": 1, "view": {"cas": {"ca": null}}}`)},
		{"manifest is missing or damaged", archive(t, `{"version": 1, "view": {}, "kept": {"a": null}}`)},
		{"manifest is missing or damaged", archive(t, strings.Repeat("[", 1<<20))},
	} {
		if _, err := Unpack(zipped(tt.data)); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("got %v, want %q", err, tt.want)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(archive(f, goodManifest, tar.Header{Name: "files/pki/ca.key", Size: 10}))
	f.Add(archive(f, `{"version": 1, "view": {"cas": {"ca": {"chain": ["MAA="]}}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := Unpack(zipped(data))
		if err != nil {
			return
		}
		for id := range b.Files {
			if !filepath.IsLocal(id) || !b.View.Valid() {
				t.Fatalf("%q was accepted", id)
			}
		}
	})
}

func FuzzSeal(f *testing.F) {
	key := NewKey()
	public, err := key.Public()
	if err != nil {
		f.Fatal(err)
	}
	f.Add("a", "ca.key", "a ca.key", "", []byte("secret"))
	f.Add("a", "b", `a" "b`, "", []byte{})
	f.Fuzz(func(t *testing.T, host, file, otherHost, otherFile string, data []byte) {
		sealed, err := Seal(public, host, file, data)
		if got, openErr := key.Open(host, file, sealed); err != nil || openErr != nil || !bytes.Equal(got, data) {
			t.Fatal(err, openErr)
		}
		if _, err := key.Open(otherHost, otherFile, sealed); (err == nil) != (host == otherHost && file == otherFile) {
			t.Fatalf("opened as another host's file: %v", err)
		}
		if _, err := key.Open(host, file, data); err == nil {
			t.Fatal("opened what was never sealed")
		}
	})
}

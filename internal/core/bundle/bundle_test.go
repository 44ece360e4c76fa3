package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/pki"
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
	// The two blocks that end a tar file are optional, and would only dilute the changes.
	open := func(tarball []byte) []byte { return tarball[:len(tarball)-1024] }
	member := func(h tar.Header) []byte { return open(archive(f, "", h))[512:] }
	f.Add(goodManifest, member(tar.Header{Name: "files/pki/ca.key", Size: 10}))
	f.Add(`{"version": 1, "view": {"cas": {"ca": {"chain": ["MAA="]}}}}`, member(tar.Header{Name: "files/é", Format: tar.FormatPAX}))
	f.Add(`{"version": 1, "time": "2030-01-01T00:00:00Z", "view": {"secrets": {"a": {"parts": [""]}}}, "kept": {"a": {}}}`,
		member(tar.Header{Name: "files/" + strings.Repeat("a", 100), Format: tar.FormatGNU}))
	// Setting up a compressor costs more than all the rest.
	zip, _ := gzip.NewWriterLevel(nil, gzip.NoCompression)
	f.Fuzz(func(t *testing.T, manifest string, members []byte) {
		var data bytes.Buffer
		zip.Reset(&data)
		_, _ = zip.Write(append(open(archive(t, manifest)), moduletest.MendTar(members)...))
		_ = zip.Close()
		b, err := Unpack(data.Bytes())
		if err != nil {
			return
		}
		for id, content := range b.Files {
			if !filepath.IsLocal(id) || len(content) > 2*pki.MaxFileSize || !b.View.Valid() {
				t.Fatalf("%q was accepted", id)
			}
		}
		if _, err := Unpack(data.Bytes()[:data.Len()-1]); err == nil {
			t.Fatal("it was accepted though cut short")
		}
	})
}

// A sealed secret opens only unchanged, and only as the file of the host that it was sealed for.
func FuzzSeal(f *testing.F) {
	const host, file, secret = `a" "b`, "ca.key", "secret"
	key := NewKey()
	public, err := key.Public()
	if err != nil {
		f.Fatal(err)
	}
	sealed, err := Seal(public, host, file, []byte(secret))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(host, file, uint16(0), []byte{}, uint16(0))
	f.Add("a", `b" "ca.key`, uint16(0), []byte{}, uint16(0))
	f.Add(host, file, uint16(1100), []byte{1}, uint16(0))
	f.Add(host, file, uint16(0), []byte{}, uint16(17))
	f.Fuzz(func(t *testing.T, asHost, asFile string, at uint16, flips []byte, cut uint16) {
		damage := func(data []byte) []byte {
			data = bytes.Clone(data)
			for i, flip := range flips {
				data[(int(at)+i)%len(data)] ^= flip
			}
			return data[:len(data)-int(cut)%(len(data)+1)]
		}
		changed := damage(sealed)
		got, err := key.Open(asHost, asFile, changed)
		if intact := asHost == host && asFile == file && bytes.Equal(changed, sealed); intact != (err == nil) || intact != (string(got) == secret) {
			t.Fatalf("opening gave %q and %v", got, err)
		}
		// A host's sealing key is input too.
		_, _ = Seal(damage(public), asHost, asFile, flips)
	})
}

package opensslca

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const entry = "R\t300101000000Z\t290101000000Z,keyCompromise\t0F\tunknown\t/CN=old"

func books(t *testing.T, files map[string]string) Paths {
	t.Helper()
	dir := t.TempDir()
	paths := PathsIn(dir)
	if err := os.Mkdir(paths.Certs, 0o700); err != nil {
		t.Fatal(err)
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return paths
}

func TestNextSerialIsAboveAllThatAreKnown(t *testing.T) {
	for want, files := range map[int64]map[string]string{
		0x01: {},
		0x2a: {"serial": "2a\r\n", "index.txt": entry},
		0x10: {"serial": "01", "index.txt": "# comment\n" + entry + "\n"},
		0x21: {"serial": "", "index.txt": "", "certs/20.pem": "", "certs/ca.pem": ""},
	} {
		db, err := Open(books(t, files))
		if err != nil {
			t.Fatal(err)
		}
		if first, second := db.NextSerial(), db.NextSerial(); first.Int64() != want || second.Int64() != want+1 {
			t.Errorf("%v gives %x and %x, want %x first", files, first, second, want)
		}
	}
}

func TestDamagedBooksAreRefused(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"hexadecimal":          {"serial": "-1"},
		"line 2 of":            {"index.txt": entry + "\nV\t3001"},
		"index.txt is missing": {"certs/01.pem": ""},
	} {
		if _, err := Open(books(t, files)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gives %v, want %q", files, err, want)
		}
	}
}

func TestRecord(t *testing.T) {
	paths := books(t, map[string]string{"serial": "FF\n", "index.txt": entry, "index.txt.attr": "unique_subject = yes\n"})
	db, err := Open(paths)
	if err != nil || paths.InUse() || db.Flush() != nil || !db.Revoked(&x509.Certificate{SerialNumber: big.NewInt(15)}) {
		t.Fatalf("the books are misread: %v", err)
	}
	subject := pkix.Name{Names: []pkix.AttributeTypeAndValue{{Type: []int{2, 5, 4, 3}, Value: "a\té/"}}}
	for _, year := range []int{2049, 2050} {
		db.Record(&x509.Certificate{SerialNumber: db.NextSerial(), Subject: subject, NotAfter: time.Date(year, 1, 2, 3, 4, 5, 0, time.UTC)})
	}
	got := ""
	for _, file := range db.Flush() {
		content, _, _ := strings.Cut(string(file.Data), "-----")
		got += filepath.Base(file.Path) + ":" + content
	}
	want := "serial:0101\nindex.txt.attr:unique_subject = no\nindex.txt:" + entry + "\n" +
		"V\t490102030405Z\t\tFF\tunknown\t/CN=a\\x09\\xC3\\xA9\\/\n" +
		"V\t20500102030405Z\t\t0100\tunknown\t/CN=a\\x09\\xC3\\xA9\\/\nFF.pem:0100.pem:"
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func FuzzIndex(f *testing.F) {
	f.Add([]byte(entry + "\n\n#\n" + entry))
	f.Fuzz(func(t *testing.T, index []byte) {
		db := &Database{index: index, next: big.NewInt(1), revoked: map[string]bool{}}
		if db.parseIndex() != nil || db.next.BitLen() > 160 {
			return
		}
		cert := &x509.Certificate{SerialNumber: db.NextSerial(), NotAfter: time.Unix(0, 0)}
		db.Record(cert)
		if err := db.parseIndex(); err != nil || db.Revoked(cert) {
			t.Fatalf("the new entry is unreadable or its number was taken: %v", err)
		}
	})
}

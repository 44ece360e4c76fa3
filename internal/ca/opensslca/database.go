// Package opensslca keeps the books of an "openssl ca" directory (index.txt,
// serial and certs/), so that certwright and OpenSSL can take turns on one CA.
//
// It reads files and says what to write. It never writes, locks or signs: the
// caller does, under the CA directory's lock.
package opensslca

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
)

// MaxIndexSize is the limit on index.txt: about half a million certificates.
const MaxIndexSize = 32 << 20

// Paths says where the books are.
type Paths struct {
	Index  string `json:"index" required:"true" path:"true"`
	Serial string `json:"serial" required:"true" path:"true"`
	Certs  string `json:"certs_dir" required:"true" path:"true"`
}

// PathsIn returns the usual names in a CA directory.
func PathsIn(dir string) Paths {
	return Paths{filepath.Join(dir, "index.txt"), filepath.Join(dir, "serial"), filepath.Join(dir, "certs")}
}

func (p Paths) attributes() string { return p.Index + ".attr" }

var uniqueSubjects = lazy.Regexp(`(?m)^\s*unique_subject\s*=\s*[yYtT1]`)

// InUse reports whether the books exist and can hold several certificates of
// one subject, as a member's server and peer certificates are.
func (p Paths) InUse() bool {
	for _, path := range []string{p.Index, p.Serial, p.Certs} {
		if _, err := os.Stat(path); err != nil {
			return false
		}
	}
	attributes, err := read(p.attributes())
	return err == nil && !uniqueSubjects().Match(attributes)
}

// File is one of the books' files, for the caller to write. It keeps its owner.
func File(path string, data []byte) disk.File {
	return disk.File{Path: path, Data: data, Mode: 0o644, Owner: disk.Keep(path)}
}

// A Database is the books of one CA. It is not safe for concurrent use.
type Database struct {
	paths      Paths
	index      []byte
	attributes []byte
	next       *big.Int
	revoked    map[string]bool
	recorded   []disk.File
}

// Open reads the books. Ones that do not exist yet are empty.
//
// The next serial number is above all that any of the three knows, because
// OpenShift's old roles could sign twice at once and leave "serial" behind.
func Open(p Paths) (*Database, error) {
	db := &Database{paths: p, next: big.NewInt(1), revoked: map[string]bool{}}
	serial, errSerial := read(p.Serial)
	var errIndex, errAttributes error
	db.index, errIndex = read(p.Index)
	db.attributes, errAttributes = read(p.attributes())
	copies, errCerts := os.ReadDir(p.Certs)
	if errors.Is(errCerts, fs.ErrNotExist) {
		errCerts = nil
	}
	if err := errors.Join(errSerial, errIndex, errAttributes, errCerts); err != nil {
		return nil, err
	}

	if text := strings.TrimSpace(string(serial)); text != "" {
		next, ok := parseSerial(text)
		if !ok {
			return nil, fmt.Errorf("%s does not hold a hexadecimal serial number; restore it, or delete it to go on from the highest in %s", p.Serial, p.Index)
		}
		db.passed(next.Sub(next, big.NewInt(1)))
	}
	for _, entry := range copies {
		name, isPEM := strings.CutSuffix(entry.Name(), ".pem")
		if serial, ok := parseSerial(name); ok && isPEM && len(name)%2 == 0 && name == strings.ToUpper(name) {
			if db.index == nil {
				return nil, fmt.Errorf("%s is missing although %s holds certificates, so nobody can tell which are revoked; "+
					"restore it (OpenSSL keeps %[1]s.old), or create it empty", p.Index, p.Certs)
			}
			db.passed(serial)
		}
	}
	return db, db.parseIndex()
}

// read returns nil for a file that does not exist.
func read(path string) ([]byte, error) {
	data, _, err := disk.Read(path, MaxIndexSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

var hexadecimal = lazy.Regexp(`^[0-9A-Fa-f]{1,40}$`)

func parseSerial(text string) (*big.Int, bool) {
	if !hexadecimal().MatchString(text) {
		return nil, false
	}
	return new(big.Int).SetString(text, 16)
}

func (db *Database) passed(serial *big.Int) {
	if serial.Cmp(db.next) >= 0 {
		db.next = new(big.Int).Add(serial, big.NewInt(1))
	}
}

func (db *Database) parseIndex() error {
	number := 0
	for line := range strings.Lines(string(db.index)) {
		number++
		if strings.TrimSpace(line) == "" || line[0] == '#' {
			continue
		}
		// Status, end, revocation, serial number, file name, subject.
		fields := strings.SplitN(line, "\t", 6)
		var serial *big.Int
		if len(fields) == 6 && len(fields[0]) == 1 {
			serial, _ = parseSerial(fields[3])
		}
		if serial == nil {
			return fmt.Errorf("line %d of %s is not an entry of six tab-separated fields; repair it (OpenSSL keeps the previous version as %[2]s.old)",
				number, db.paths.Index)
		}
		db.passed(serial)
		if fields[0] == "R" {
			db.revoked[serial.Text(16)] = true
		}
	}
	return nil
}

// Revoked reports whether "openssl ca -revoke" was run on a certificate of this CA.
func (db *Database) Revoked(cert *x509.Certificate) bool { return db.revoked[pki.Serial(cert)] }

// RevokedKeys returns the IDs of the keys of those revoked certificates of which OpenSSL still has its copy.
func (db *Database) RevokedKeys() (ids []string) {
	for text := range db.revoked {
		serial, _ := parseSerial(text)
		data, _ := read(filepath.Join(db.paths.Certs, formatSerial(serial)+".pem")) // Without the copy, only the serial is known.
		if certs, err := pki.ParseCerts(data); err == nil {
			ids = append(ids, pki.KeyID(certs[0].PublicKey))
		}
	}
	return ids
}

// NextSerial hands out a serial number.
func (db *Database) NextSerial() *big.Int {
	serial := db.next
	db.passed(serial)
	return serial
}

// Record enters a certificate that was signed with a number from NextSerial.
func (db *Database) Record(cert *x509.Certificate) {
	if len(db.index) > 0 && !bytes.HasSuffix(db.index, []byte("\n")) {
		db.index = append(db.index, '\n')
	}
	end := cert.NotAfter.UTC().Format("20060102150405Z")
	if cert.NotAfter.UTC().Year() < 2050 {
		end = end[2:] // UTCTime, as in the certificate
	}
	serial := formatSerial(cert.SerialNumber)
	db.index = fmt.Appendf(db.index, "V\t%s\t\t%s\tunknown\t%s\n", end, serial, oneLine(cert))
	db.recorded = append(db.recorded, File(filepath.Join(db.paths.Certs, serial+".pem"), pki.EncodeCerts(cert)))
}

// Flush returns the files that hold what was recorded since the last call. The
// serial file comes first, so that a crash skips a number and never repeats one.
func (db *Database) Flush() []disk.File {
	if len(db.recorded) == 0 {
		return nil
	}
	files := []disk.File{db.SerialFile()}
	if db.attributes == nil || uniqueSubjects().Match(db.attributes) {
		// Otherwise OpenSSL refuses to load an index that repeats a subject.
		db.attributes = []byte("unique_subject = no\n")
		files = append(files, File(db.paths.attributes(), db.attributes))
	}
	files = append(append(files, File(db.paths.Index, db.index)), db.recorded...)
	db.recorded = nil
	return files
}

// SerialFile returns the file that holds the next serial number.
func (db *Database) SerialFile() disk.File {
	return File(db.paths.Serial, []byte(formatSerial(db.next)+"\n"))
}

// formatSerial writes whole bytes in upper case, the only form that OpenSSL reads.
func formatSerial(serial *big.Int) string { return fmt.Sprintf("%X", serial.Bytes()) }

var shortNames = map[string]string{"2.5.4.3": "CN", "2.5.4.10": "O"}

// oneLine is the subject as OpenSSL's X509_NAME_oneline writes it, which
// "openssl ca -revoke" compares with the index.
func oneLine(cert *x509.Certificate) string {
	var out strings.Builder
	previous := ""
	for _, part := range cert.Subject.Names {
		// Go puts several values of one attribute into one set.
		separator, name := "/", shortNames[part.Type.String()]
		if name == previous {
			separator = "+"
		}
		previous = name
		out.WriteString(separator + name + "=")
		for _, b := range fmt.Append(nil, part.Value) {
			switch {
			case b < ' ' || b > '~':
				fmt.Fprintf(&out, `\x%02X`, b)
			case b == '/' || b == '+':
				out.Write([]byte{'\\', b})
			default:
				out.WriteByte(b)
			}
		}
	}
	return out.String()
}

// Revoke marks the certificates with these serials, as pki.Serial spells them, and returns the new index.
func (db *Database) Revoke(serials []string, now time.Time) disk.File {
	var index []byte
	for line := range strings.Lines(string(db.index)) {
		if fields := strings.SplitN(line, "\t", 6); len(fields) == 6 && fields[0] == "V" {
			if serial, ok := parseSerial(fields[3]); ok && slices.Contains(serials, serial.Text(16)) {
				fields[0], fields[2] = "R", now.UTC().Format("060102150405Z")
				line, db.revoked[serial.Text(16)] = strings.Join(fields, "\t"), true
			}
		}
		index = append(index, line...)
	}
	db.index = index
	return File(db.paths.Index, index)
}

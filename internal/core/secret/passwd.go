package secret

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/textfile"
)

// The users of k3s's passwd file that are ours to keep right.
const (
	serverUser = "server"
	nodeUser   = "node"
)

// Passwords are what servers and agents join with.
type Passwords struct{ Server, Node string }

// A row is: password, user, user again, role.
type rows [][]string

func parseRows(data []byte) (rows, error) {
	r := csv.NewReader(strings.NewReader(textfile.Decode(data)))
	r.FieldsPerRecord = -1
	all, err := r.ReadAll()
	if err != nil || slices.ContainsFunc(all, func(row []string) bool { return len(row) < 2 }) {
		return nil, errors.New("it is not a list of password,user,user,role rows")
	}
	return all, nil
}

func (rs rows) passwords() (p Passwords) {
	for _, row := range rs {
		switch row[1] {
		case serverUser:
			p.Server = row[0]
		case nodeUser:
			p.Node = row[0]
		}
	}
	return p
}

func (rs rows) set(user, password, role string) rows {
	found := false
	for i, row := range rs {
		if row[1] == user {
			found = true
			if row[0] != password || len(row) < 4 {
				rs[i] = []string{password, user, user, role}
			}
		}
	}
	if !found {
		rs = append(rs, []string{password, user, user, role})
	}
	return rs
}

func (rs rows) encode() []byte {
	var out bytes.Buffer
	_ = csv.NewWriter(&out).WriteAll(rs) // A buffer takes everything.
	return out.Bytes()
}

// ReadPasswords returns the passwords in a passwd file.
func ReadPasswords(data []byte) (Passwords, error) {
	rs, err := parseRows(data)
	return rs.passwords(), err
}

func passwdParts(data []byte) ([]string, error) {
	p, err := ReadPasswords(data)
	if err != nil {
		return nil, err
	}
	var parts []string
	if p.Server != "" {
		parts = append(parts, serverUser+":"+p.Server)
	}
	if p.Node != "" {
		parts = append(parts, nodeUser+":"+p.Node)
	}
	return parts, nil
}

// SetPasswords returns the passwd file with the given passwords, which beat the stored
// ones, which beat a random one. It returns stored itself if that is already right.
func SetPasswords(stored []byte, given Passwords, program string) ([]byte, error) {
	rs, err := parseRows(stored)
	if err != nil {
		return nil, err
	}
	old := rs.passwords()
	// The first releases of k3s had only the node user, and servers joined with its password.
	oldServer := cmp.Or(old.Server, old.Node)
	want := Passwords{Server: cmp.Or(given.Server, oldServer, hex.EncodeToString(random(16)))}
	want.Node = cmp.Or(given.Node, want.Server)
	switch {
	case given.Node != "":
	case old.Node != "" && old.Node != oldServer:
		want.Node = old.Node // A stored agent token.
	case oldServer == "" && given.Server == "":
		// The servers' password opens every CA key. One that the user gave may be what agents elsewhere join with.
		want.Node = hex.EncodeToString(random(16))
	}
	if want == old {
		return stored, nil
	}
	return rs.set(nodeUser, want.Node, program+":agent").set(serverUser, want.Server, program+":server").encode(), nil
}

// Merge returns what to write over a host's file: wanted, plus whatever in the old
// file is not ours to remove.
func Merge(f Format, wanted, old []byte) []byte {
	if f != Passwd {
		return wanted
	}
	have, _ := parseRows(old) // An unreadable file has no rows to keep.
	all, err := parseRows(wanted)
	n := len(all)
	for _, row := range have {
		if !slices.ContainsFunc(all[:n], func(r []string) bool { return r[1] == row[1] }) {
			all = append(all, row)
		}
	}
	if err != nil || len(all) == n {
		return wanted
	}
	return all.encode()
}

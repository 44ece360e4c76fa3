package ledger

import (
	"bytes"
	"maps"
	"path/filepath"
	"slices"

	"github.com/certwright/certwright/internal/core/cadir"
)

// Standing returns what tells the valid certificates from the others.
func (l *Ledger) Standing() (Standing, error) {
	all, err := l.Revocations()
	s := Standing{now: l.now, revoked: make(map[string]bool, len(all)), dropped: l.dir.Dropped()}
	for _, e := range all {
		s.revoked[e.Issuer+e.Serial] = true
	}
	return s, err
}

// Held returns the valid certificates of hosts, and leaves out a host that has never had one. The next
// Flush notes the answer, so that the ledger is read once for a host that has left and not by every run.
func (l *Ledger) Held(hosts []string) (map[string][]cadir.Entry, error) {
	if len(hosts) == 0 {
		return nil, nil
	}
	standing, err := l.Standing()
	if err != nil {
		return nil, err
	}
	extent, err := l.Extent()
	if err != nil {
		return nil, err
	}
	noted, found, unread := l.note.heldAt(extent.Size), map[string][]cadir.Entry{}, map[string]bool{}
	for _, host := range hosts {
		if certs, ok := noted[host]; ok {
			found[host] = certs
		} else {
			unread[host] = true
		}
	}
	if len(unread) > 0 {
		for e, err := range l.Mentioning(slices.Collect(maps.Keys(unread))) {
			if err != nil {
				return nil, err
			}
			if unread[e.Host] && !e.OfUser() {
				certs := found[e.Host]
				if standing.Valid(&e) {
					certs = append(certs, cadir.Entry{Event: e.Event, Time: e.Time, CA: e.CA, Issuer: e.Issuer, Serial: e.Serial, NotAfter: e.NotAfter})
				}
				found[e.Host], l.dirty = certs, true
			}
		}
	}
	for host, certs := range found {
		found[host] = slices.DeleteFunc(Beyond(nil, certs), func(e cadir.Entry) bool { return !standing.Valid(&e) })
	}
	if l.note.Held == nil {
		l.note.Held = map[string][]cadir.Entry{}
	}
	maps.Copy(l.note.Held, found)
	return found, nil
}

// OfModules returns the newest certificate for each file that a module wrote, unless it is void. It may have expired.
func (l *Ledger) OfModules() ([]cadir.Entry, error) {
	standing, err := l.Standing()
	if err != nil {
		return nil, err
	}
	absolute := func(line []byte) bool { return bytes.Contains(line, []byte(`"file":"/`)) }
	newest := map[string]cadir.Entry{}
	for e, err := range l.scan(absolute, func(e cadir.Event) bool { return e == cadir.Issued || e == cadir.Seen }) {
		if err != nil {
			return nil, err
		}
		place := e.Host + "\x00" + e.File
		if old, ok := newest[place]; filepath.IsAbs(e.File) && (!ok || e.Follows(old)) {
			newest[place] = e
		}
	}
	var all []cadir.Entry
	for _, place := range slices.Sorted(maps.Keys(newest)) {
		if e := newest[place]; !standing.Void(&e) {
			all = append(all, e)
		}
	}
	return all, nil
}

package backup

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/ca/ledger"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Restore puts the backup into dir, which is empty or holds the same CAs. An older copy is
// brought forward. Any other only gets back what it has lost, so that no rotation or
// revocation is undone. Whatever is replaced moves to the folder of retired files.
func (s *Snapshot) Restore(dir string, check bool, now time.Time, origin cadir.Origin) (*wire.Restored, error) {
	lock, err := disk.Acquire(dir, check)
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	r := &restoration{Restored: wire.Restored{Path: dir}, backup: s.files, savedLedger: s.ledger, have: files{}, now: now}
	if !lock.Absent() {
		current, err := read(dir)
		if err != nil {
			return nil, err
		}
		defer current.Close()
		r.have, r.ledger = current.files, current.ledger
	}
	if lacks := s.Lacks(); lacks != "" {
		r.Warnings = append(r.Warnings, lacks)
	}
	if err = r.plan(); err == nil {
		err = r.record("from the backup of "+s.Time.Format(time.RFC3339), origin)
	}
	if err != nil {
		return nil, fmt.Errorf("nothing is restored: %w", err)
	}
	if check || len(r.Changes) == 0 {
		return &r.Restored, nil
	}
	if err := r.commit(lock, s.folders); err != nil {
		return nil, fmt.Errorf("cannot write to %s: %w; nothing is lost, so remove the cause and run again", dir, err)
	}
	return &r.Restored, nil
}

type restoration struct {
	wire.Restored
	backup, have, result files
	savedLedger, ledger  ledger.File
	now                  time.Time
	// retired is the folder for what this restore replaces.
	retired string
}

const elsewhere = "restore into an empty folder, and point pki_ca_dir there if the backup is the right one"

func (r *restoration) plan() error {
	saved, err := store.FromFiles("(backup)", r.backup)
	if err != nil {
		return err
	}
	var state cadir.State
	_ = json.Unmarshal(r.have[cadir.StateFile].Data, &state) // A damaged state is restored like any damaged file.
	if state.Version > store.Version {
		_, err := store.FromFiles(r.Path, r.have)
		return err
	}
	precious := preciousFiles(saved.Layout)
	hasCA, err := r.sameCAs(saved, precious)
	if err != nil {
		return err
	}
	same := state.Version < 1 || state.ID == saved.State.ID
	if !same && !hasCA {
		return fmt.Errorf("%s is another cluster's CA directory; %s", r.Path, elsewhere)
	}
	older := same && state.Version >= 1 && state.Generation < saved.State.Generation
	ahead := !same || state.Generation > saved.State.Generation
	if ahead {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%s has moved on since the backup, so only its lost CA files, secrets, revocations and ledger lines come back", r.Path))
	}
	r.result = maps.Clone(r.have)
	for _, name := range slices.Sorted(maps.Keys(r.backup)) {
		old, exists := r.have[name]
		format, isPrecious := precious[name]
		isIndex := !strings.Contains(name, "/") && path.Ext(name) == ".json"
		damaged := exists && ((isPrecious && identify(format, old.Data) == nil) || (isIndex && !json.Valid(old.Data)))
		switch {
		case name == cadir.LedgerFile || name == cadir.ExtentFile:
		case !older && r.have.movedKey(saved.Layout, name):
		case name == cadir.RevokedFile && !damaged && (exists || same):
			r.put(name, united(r.backup[name], old, ledger.Beyond), change.Revoked)
		case name == cadir.ExposedFile && !damaged && same:
			r.put(name, united(r.backup[name], old, ledger.NewExposures), change.Revoked)
		case ahead && (isPrecious || isIndex) && (damaged || (!exists && (isPrecious || name == cadir.HostsFile))):
			if err := r.stillCurrent(name, isPrecious); err != nil {
				return err
			}
			r.put(name, r.backup[name], change.Unreadable)
		case damaged && !ahead:
			r.put(name, r.backup[name], change.Unreadable)
		case older || (!exists && !ahead):
			r.put(name, r.backup[name], change.Content)
		}
	}
	if older {
		r.retireFinished(saved.Layout)
	}
	if _, has := r.result[store.IgnoreFile]; !has && len(r.have) == 0 {
		r.put(store.IgnoreFile, disk.File{Data: []byte(store.IgnoreAll), Mode: 0o644}, change.Missing)
	}
	if _, err := r.result.verify(r.Path); err != nil {
		return fmt.Errorf("the backup does not fit what the directory has (%w); %s", err, elsewhere)
	}
	return nil
}

// preciousFiles gives the format of each file that cannot be made again. A certificate has none.
func preciousFiles(l *layout.Layout) map[string]secret.Format {
	formats := map[string]secret.Format{}
	for _, ca := range l.CAs {
		formats[ca.Cert], formats[ca.Key], formats[cadir.SignerFile(ca.Key)] = "", secret.PrivateKeys, signerFormat
	}
	for _, s := range l.Secrets {
		if s.Path != "" {
			formats[s.Path] = s.Format
		}
	}
	return formats
}

// identify names the keys in a file, or returns nil if it is damaged.
func identify(format secret.Format, data []byte) []string {
	if format == "" {
		certs, err := pki.ParseCerts(data)
		if err != nil {
			return nil
		}
		return plan.Certs(certs).KeyIDs()
	}
	if format == signerFormat {
		return pinned(data)
	}
	if pki.IsEncrypted(data) {
		return []string{pki.Sum(data)}
	}
	if parts, err := secret.Parts(format, data, nil); err == nil {
		return parts
	}
	return nil
}

// known returns all that a file has held, as far as these files show.
func (f files) known(name string, format secret.Format) (parts []string) {
	for other, file := range f {
		if inHistory(other, name) || other == name || other == store.Beside(name) {
			parts = append(parts, identify(format, file.Data)...)
		}
	}
	return parts
}

func inHistory(other, name string) bool {
	field := strings.SplitN(other, "/", 3)
	return len(field) == 3 && field[0] == cadir.RetiredDir && field[2] == name
}

// sameCAs fails if the directory has a CA or secret that the backup has never had. It reports whether it has any CA.
func (r *restoration) sameCAs(saved *store.Store, precious map[string]secret.Format) (bool, error) {
	all := map[string]secret.Format{}
	for _, l := range layout.All() {
		maps.Copy(all, preciousFiles(l))
	}
	maps.Copy(all, precious)
	hasCA := false
	for _, name := range slices.Sorted(maps.Keys(all)) {
		file, exists := r.have[name]
		if !exists {
			continue
		}
		parts := identify(all[name], file.Data)
		// An encrypted key is known by its certificate, which is judged by itself.
		if i := slices.IndexFunc(saved.Layout.CAs, func(ca layout.CA) bool { return ca.Key == name }); i >= 0 {
			cert := saved.Layout.CAs[i].Cert
			if (pki.IsEncrypted(file.Data) || pki.IsEncrypted(r.backup[name].Data)) && identify("", r.have[cert].Data) != nil {
				continue
			}
		}
		_, inLayout := precious[name]
		if _, inBackup := r.backup[name]; inLayout && !inBackup {
			continue // It was made after the backup, and stays.
		}
		if len(plan.Without(parts, r.backup.known(name, all[name]))) > 0 {
			return false, fmt.Errorf("%s is a different CA or secret than the backup has, and is not overwritten; %s", filepath.Join(r.Path, name), elsewhere)
		}
		hasCA = hasCA || (all[name] == "" && parts != nil)
	}
	return hasCA, nil
}

// stillCurrent fails if the directory has replaced this file of the backup's since.
func (r *restoration) stillCurrent(name string, isPrecious bool) error {
	if !isPrecious && name != cadir.HostsFile {
		return fmt.Errorf("%s is damaged, and the backup's is from an earlier generation; use a newer backup, or %s", filepath.Join(r.Path, name), elsewhere)
	}
	for other, file := range r.have {
		if _, before := r.backup[other]; !before && inHistory(other, name) && bytes.Equal(file.Data, r.backup[name].Data) {
			return fmt.Errorf("%s was replaced after the backup was made; use a newer backup, or take it from the hosts with pki_adopt: true", filepath.Join(r.Path, name))
		}
	}
	return nil
}

// retireFinished retires what an older copy has of a rotation or a request that has ended since, and a key that has moved.
func (r *restoration) retireFinished(l *layout.Layout) {
	for _, name := range slices.Sorted(maps.Keys(r.have)) {
		top, _, _ := strings.Cut(name, "/")
		if _, stays := r.backup[name]; !stays && (top == cadir.RotationDir || top == cadir.RequestsDir || r.backup.movedKey(l, name)) {
			r.retire(name)
			delete(r.result, name)
			r.Changes = append(r.Changes, change.Change{Path: filepath.Join(r.Path, name), Action: change.Remove, Reason: change.Content})
		}
	}
}

func (r *restoration) put(name string, f disk.File, reason change.Reason) {
	if old, exists := r.have[name]; exists && bytes.Equal(old.Data, f.Data) {
		return
	} else if exists {
		r.retire(name)
	}
	r.result[name] = f
	r.list(name, reason)
}

// list notes that a file is written. The reason is for one that the directory has.
func (r *restoration) list(name string, reason change.Reason) {
	c := change.Change{Path: filepath.Join(r.Path, name), Action: change.Replace, Reason: reason}
	if _, exists := r.have[name]; !exists {
		c.Action, c.Reason = change.Create, change.Missing
	}
	r.Changes = append(r.Changes, c)
}

func (r *restoration) retire(name string) {
	for n := 1; r.retired == ""; n++ {
		dir := path.Join(cadir.RetiredDir, fmt.Sprintf("%s-restore-%d", r.now.UTC().Format("20060102T150405Z"), n))
		if !disk.Exists(filepath.Join(r.Path, dir)) {
			r.retired = dir
		}
	}
	r.result[path.Join(r.retired, name)] = disk.File{Data: r.have[name].Data, Mode: 0o600}
}

// united returns a list with the entries of both files: one of the two, if that has them all.
func united[T any](saved, current disk.File, beyond func(have, more []T) []T) disk.File {
	var old, now []T
	_, _ = json.Unmarshal(saved.Data, &old), json.Unmarshal(current.Data, &now) // Both are whole, or absent.
	switch more := beyond(now, old); {
	case len(more) == 0 && current.Data != nil:
		return current
	case len(beyond(old, now)) > 0:
		saved.Data = cadir.Encode(append(now, more...))
	}
	return saved
}

// record appends to the ledger what only the backup's has and, if anything is restored at all, an entry that says so.
func (r *restoration) record(detail string, origin cadir.Origin) error {
	has, saved := r.have[cadir.ExtentFile].Data, r.backup[cadir.ExtentFile].Data
	recovery, err := ledger.Recover(r.ledger, r.savedLedger, has, saved)
	if err != nil {
		return fmt.Errorf("cannot read the ledger: %w", err)
	}
	if recovery.Entries > 0 {
		r.list(cadir.LedgerFile, change.Content)
	}
	if ledger.ReadExtent(has) == (ledger.Extent{}) && ledger.ReadExtent(saved) != (ledger.Extent{}) {
		r.list(cadir.ExtentFile, change.Content)
	}
	if len(r.Changes) == 0 {
		return nil
	}
	write, extent, err := recovery.Finish(detail, r.now, origin)
	r.result[cadir.LedgerFile], r.result[cadir.ExtentFile] = disk.File{From: write, Mode: 0o600}, disk.File{Data: extent, Mode: 0o600}
	// With that entry the ledger is chained, which an older release must not append to.
	var state cadir.State
	if json.Unmarshal(r.result[cadir.StateFile].Data, &state) == nil && state.Version < store.Version {
		state.Version = store.Version
		r.result[cadir.StateFile] = disk.File{Data: cadir.Encode(state), Mode: 0o600}
	}
	return err
}

func (r *restoration) commit(lock *disk.Lock, folders []string) error {
	if err := lock.Keep(); err != nil {
		return err
	}
	tx := disk.Begin(r.Path)
	if len(r.have) == 0 {
		if err := disk.SetAccess(r.Path, 0o700, nil); err != nil {
			return err
		}
		for _, name := range slices.Sorted(slices.Values(folders)) {
			tx.Mkdir(filepath.Join(r.Path, name), 0o700, nil)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.result)) {
		if old, exists := r.have[name]; !exists || r.result[name].From != nil || !bytes.Equal(old.Data, r.result[name].Data) {
			f := r.result[name]
			f.Path = filepath.Join(r.Path, name)
			tx.Add(f)
		}
	}
	for name := range r.have {
		if _, stays := r.result[name]; !stays {
			tx.Add(disk.File{Path: filepath.Join(r.Path, name), Remove: true})
		}
	}
	return tx.Commit()
}

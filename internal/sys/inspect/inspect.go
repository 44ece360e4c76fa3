// Package inspect reports on the certificates, keys and kubeconfigs of this machine, whichever tool
// made them. It is the command inspect and the module cert_info, and never writes.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/judge"
	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/replace"
	"github.com/certwright/certwright/internal/sys/statedir"
)

// MaxEntries is the most files and folders that one inspection walks through.
const MaxEntries = 500_000

// AnyAudit leads to the exact command. Files carry no hint of their inventory, so the shell asks for it.
const AnyAudit = `certwright audit -i "${INVENTORY:?set it to the inventory of this cluster}"`

// The kubelet keeps every certificate that it ever had beside a link to the current one.
var formerKubeletPair = lazy.Regexp(`^(kubelet-(?:client|server))-\d{4}(?:-\d\d){5}\.pem$`)

type inspection struct {
	*judge.Judge
	// files is keyed by real path, so that a file with several names is reported once.
	files map[string]*localFile
	// order has the files that were understood.
	order []*localFile
	// folders holds those that were walked through, and each revocation record that was read.
	folders map[string]bool
	entries int
	bundles []judge.Bundle
	// revoked holds the IDs of revoked keys, and each listed serial after its issuer's name.
	revoked map[string]bool
}

// Paths reports on local certificates, keys and kubeconfigs, and on folders of them.
func Paths(ctx context.Context, paths []string, limits judge.Limits, now time.Time) (*finding.Report, error) {
	in := &inspection{Judge: judge.New(limits, now), files: map[string]*localFile{}, folders: map[string]bool{}, revoked: map[string]bool{}}
	for _, path := range paths {
		if err := in.visit(ctx, filepath.Clean(path), true); err != nil {
			return nil, err
		}
		for _, dir := range replace.Directories(disk.Real(path)) {
			in.readDirectory(dir)
		}
	}
	known, byPath := judge.NewIssuers(nil), map[string]*localFile{}
	for _, b := range in.bundles {
		known.Add(b.Certs)
	}
	in.SeeAll(in.bundles, known)
	caIn := map[string]plan.Certs{}
	for _, f := range in.order {
		if byPath[f.path] = f; len(f.Certs) > 0 && !slices.ContainsFunc(f.Certs, judge.IsLeaf) {
			caIn[filepath.Dir(f.path)] = append(caIn[filepath.Dir(f.path)], f.Certs...)
		}
	}
	for _, f := range in.order {
		in.checkKey(f, byPath)
		in.checkIssuer(f.path, f.Certs, caIn[filepath.Dir(f.path)], known)
	}
	for _, b := range in.bundles {
		in.checkRevoked(b)
		if f := byPath[b.Path]; f.trusts != nil {
			in.checkIssuer(b.Path, b.Certs, f.trusts[b.Part], known)
		}
	}
	if len(in.Findings) == 0 && len(in.order) == 0 {
		in.Find(judge.Place{Path: paths[0]}, finding.Unknown, change.Missing, judge.List(paths[0]), "no certificate, key or kubeconfig was found")
	}
	return in.Conclude(), nil
}

// visit follows links, since /etc/kubernetes/pki is often one. A named path is one that the user typed.
func (in *inspection) visit(ctx context.Context, path string, named bool) error {
	if in.entries++; in.entries > MaxEntries {
		return fmt.Errorf("there are more than %d files to look through, at %s; name the folders that hold certificates", MaxEntries, path)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	info, err := os.Stat(path)
	switch {
	case err != nil && named:
		in.cannotRead(path, err, finding.Unknown)
	case err != nil && expected(path):
		in.cannotRead(path, err, finding.Critical)
	case err != nil:
	case !named && (former(path) || statedir.InState(path)):
	case info.IsDir():
		return in.visitFolder(ctx, path)
	case named || info.Mode().IsRegular():
		in.file(path, named || expected(path))
	}
	return nil
}

// former reports whether a path holds only what has been replaced, and so may rightly have expired.
func former(path string) bool {
	dir, name := filepath.Split(path)
	if m := formerKubeletPair().FindStringSubmatch(name); m != nil {
		return disk.Exists(dir + m[1] + "-current.pem")
	}
	return name == cadir.RetiredDir && disk.Exists(dir+cadir.StateFile)
}

func (in *inspection) visitFolder(ctx context.Context, dir string) error {
	id := disk.Real(dir)
	if in.folders[id] {
		return nil
	}
	in.folders[id] = true
	in.readDirectory(id)
	entries, err := os.ReadDir(dir)
	if err != nil {
		in.cannotRead(dir, err, finding.Unknown)
	}
	// Links come last, so that a file goes by its own name.
	slices.SortStableFunc(entries, func(a, b fs.DirEntry) int { return int(a.Type()&fs.ModeSymlink) - int(b.Type()&fs.ModeSymlink) })
	for _, entry := range entries {
		if err := in.visit(ctx, filepath.Join(dir, entry.Name()), false); err != nil {
			return err
		}
	}
	return nil
}

// cannotRead reports a path that gave an error, with ifAbsent as the severity if nothing is there.
func (in *inspection) cannotRead(path string, err error, ifAbsent finding.Severity) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	at := judge.Place{Path: path}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		in.Find(at, ifAbsent, change.Missing, judge.List(filepath.Dir(path)), "it does not exist, or is a link to nothing")
	case errors.Is(err, fs.ErrPermission):
		in.Find(at, finding.Unknown, change.Unreadable, judge.Command("sudo", "certwright", "inspect", judge.Operand(path)), "%v", err)
	default:
		in.Find(at, finding.Unknown, change.Unreadable, judge.Look(path), "%s", strings.TrimPrefix(err.Error(), path+": "))
	}
}

// checkKey compares a certificate with the key in the same file, or the one that is named after it.
func (in *inspection) checkKey(f *localFile, byPath map[string]*localFile) {
	base := strings.TrimSuffix(f.path, filepath.Ext(f.path))
	for _, path := range []string{f.path, base + "-key.pem", base + ".key", base + ".key.pem"} {
		if key := byPath[path]; key != nil && key.KeyID != "" {
			in.checkPair(f.path, &f.File, &key.File, path)
			break
		}
	}
	if filepath.Base(f.path) == "sa.key" && f.KeyID != "" {
		in.checkPublic(f, base+".pub")
	}
	if len(f.Certs) == 0 && f.KeyID != "" && f.KeyType.Weak() {
		in.Find(judge.Place{Path: f.path}, finding.Warning, change.KeyType, AnyAudit, "it is a weak key (%s)", f.KeyType)
	}
}

// checkPublic compares the key that signs service-account tokens with the file that verifies them.
func (in *inspection) checkPublic(key *localFile, path string) {
	data, _, err := disk.Read(path, pki.MaxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return
	} else if err != nil {
		in.cannotRead(path, err, finding.Critical)
		return
	}
	if ids, err := secret.Parts(secret.PublicKeys, data, nil); err != nil {
		in.Find(judge.Place{Path: path}, finding.Critical, change.Unreadable, AnyAudit, "%v", err)
	} else if !slices.Contains(ids, key.KeyID) {
		in.Find(judge.Place{Path: path}, finding.Critical, change.KeyMismatch, AnyAudit, "it cannot verify the tokens that %s signs", key.path)
	}
}

func (in *inspection) checkPair(path string, cert, key *plan.File, keyName string) {
	if len(cert.Certs) > 0 && key.KeyID != "" && !slices.Contains(cert.Certs.KeyIDs(), key.KeyID) {
		in.Find(judge.Place{Path: path}, finding.Critical, change.KeyMismatch, AnyAudit, "the key in %s belongs to another certificate", keyName)
	}
}

// checkIssuer finds a leaf whose neighbouring CA has its issuer's name but did not sign it.
// An issuer that simply is not among the files is no fault.
func (in *inspection) checkIssuer(path string, certs, near plan.Certs, known *judge.Issuers) {
	if len(certs) == 0 || !judge.IsLeaf(certs[0]) {
		return
	}
	var namesakes plan.Certs
	for _, ca := range near {
		if string(ca.RawSubject) == string(certs[0].RawIssuer) {
			namesakes = append(namesakes, ca)
		}
	}
	if issuer := known.Of(certs[0]); len(namesakes) > 0 && (issuer == nil || !namesakes.HasKey(issuer)) && !namesakes.Issued(certs[0]) && !pki.SelfSigned(certs[0]) {
		in.Find(judge.Place{Path: path}, finding.Critical, change.Issuer, AnyAudit, "it was not signed by the CA %q beside it, but by another of that name", judge.ShortName(namesakes[0]))
	}
}

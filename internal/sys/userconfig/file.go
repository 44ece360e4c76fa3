package userconfig

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/install"
	"github.com/certwright/certwright/internal/sys/replace"
)

// A File says what a kubeconfig should hold besides its credentials.
type File struct {
	Dest, Server string
	// The names of the entries. Empty ones get the usual.
	Cluster, Context, User string
	Namespace              string
	Embed, Merge, Check    bool
	Now                    time.Time
	// CSR, if set, is the file with the request of a person who keeps the key. The kubeconfig then has none.
	CSR    string
	Rights install.Rights
}

// open checks the file's address and path, and makes calls for one file take turns, since
// forks may merge into it at once. That lock comes before any on a CA directory.
func (f *File) open() (release func(), err error) {
	if f.Server != "" {
		if f.Server, err = checkServer(f.Server); err != nil {
			return nil, err
		}
	}
	if f.Dest, err = filepath.Abs(f.Dest); err != nil {
		return nil, err
	}
	if _, err := output(replace.Kubeconfig, true).Check(f.Dest); err != nil || f.Check {
		return func() {}, err
	}
	l, err := f.Rights.Lock(f.Dest)
	if err != nil {
		return nil, err
	}
	return l.Release, nil
}

func checkServer(server string) (string, error) {
	server = strings.TrimSpace(server)
	u, err := url.Parse(server)
	if strings.Contains(server, "@") {
		return "", errors.New("the server's URL holds a user or a password; leave that out")
	}
	if err == nil && (u.Scheme != "https" || strings.Count(u.Host, ":") > 1 && u.Host[0] != '[') {
		err = errors.New("no https")
	}
	if err == nil {
		_, err = pki.ParseName(u.Hostname())
	}
	if err == nil {
		_, err = strconv.ParseUint(cmp.Or(u.Port(), "443"), 10, 16)
	}
	if err != nil {
		return "", fmt.Errorf("the server %.200q is not the URL of an API server; write it like https://api.example:6443 or https://[fd00::1]:6443", server)
	}
	return server, nil
}

func (f *File) name(recorded string) {
	f.Cluster = cmp.Or(f.Cluster, recorded, "kubernetes")
	f.Context = cmp.Or(f.Context, f.User+"@"+f.Cluster)
}

// besidePaths are the files of issued credentials that are not embedded.
func (f File) besidePaths() Paths {
	base := f.Dest
	if f.Merge {
		base += "." + url.PathEscape(f.Context)
	}
	return Paths{base + ".ca.crt", base + ".client.crt", base + ".client.key"}
}

// A survey is the kubeconfig as it is now.
type survey struct {
	data    []byte
	damaged bool
	// config is what it holds in the user's place, and the rest that place's pair.
	config    kubeconfig.Config
	cert, key *plan.File
	keyFile   []byte
	// editable is set if the file is to be changed rather than written anew, and
	// foreign if writing it anew loses something that is not the user's for this cluster.
	editable, foreign bool
}

func (f File) survey(trust []byte) (*survey, error) {
	s := &survey{config: kubeconfig.Config{User: f.User}}
	var err error
	s.data, _, err = disk.Read(f.Dest, kubeconfig.MaxSize)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	case err != nil:
		err = fmt.Errorf("cannot read the kubeconfig: %w; check its path and its owner", err)
	case f.Merge:
		err = f.place(s, trust)
	default:
		err = f.replace(s, trust)
	}
	if err != nil {
		return nil, err
	}
	if !f.Embed && s.config.Cert.Path == "" && s.config.Cert.Data == nil {
		// The pair outlives a kubeconfig that was deleted or damaged.
		paths := f.besidePaths()
		s.config.Cert.Path, s.config.Key.Path = paths.Cert, paths.Key
	}
	if data := f.content(s.config.Cert); data != nil {
		s.cert = &plan.File{}
		s.cert.ReadCerts(data)
	}
	if s.keyFile = f.content(s.config.Key); s.keyFile != nil {
		s.key = &plan.File{}
		s.key.ReadKey(s.keyFile)
	}
	if s.damaged && s.cert == nil {
		s.cert, s.key = &plan.File{}, &plan.File{}
	}
	return s, nil
}

func (f File) place(s *survey, trust []byte) (err error) {
	s.editable = true
	s.config, err = kubeconfig.Place(s.data, kubeconfig.Config{Cluster: f.Cluster, Context: f.Context, User: f.User})
	if err != nil {
		return fmt.Errorf("cannot merge into %s, which is left as it is: %w", f.Dest, err)
	}
	if len(trust) > 0 && !f.sameCluster(s.config, trust) {
		return fmt.Errorf("cannot merge into %s: its cluster %q has another server and another CA; choose another name for this cluster, or delete that entry", f.Dest, f.Cluster)
	}
	return nil
}

func (f File) replace(s *survey, trust []byte) error {
	all, _ := kubeconfig.ParseAll(s.data) // What fails here fails in Parse too.
	current, err := kubeconfig.Parse(s.data)
	if err != nil {
		if _, err := output(replace.Kubeconfig, false).Check(f.Dest); err != nil {
			return err
		}
		s.damaged, s.foreign = true, len(bytes.TrimSpace(s.data)) > 0
		return nil
	}
	s.foreign = len(all) > 1 || !f.sameCluster(current, trust) || f.content(current.Cert) == nil && current.Cert.Path == ""
	s.editable = !s.foreign && current.Cluster == f.Cluster && current.Context == f.Context && current.User == f.User
	// An edit keeps a cluster or a user that no context names, and a new file does not.
	if entries, err := kubeconfig.ParseEntries(s.data); !s.editable && (err != nil || len(entries) > 2) {
		s.foreign = true
	}
	s.config, s.config.User = current, f.User
	return nil
}

// sameCluster allows for a new address or a new CA, but not for both at once.
func (f File) sameCluster(c kubeconfig.Config, trust []byte) bool {
	ours, _ := pki.ParseCerts(trust) // Without certificates, the server decides.
	return c.Server == "" || c.Server == f.Server || slices.ContainsFunc(ours, f.certs(c.CA).HasKey)
}

// losesCA reports whether trust would replace an unrelated CA on which the other contexts in data rely.
func (f File) losesCA(data, trust []byte) bool {
	ours, _ := pki.ParseCerts(trust)
	all, _ := kubeconfig.ParseAll(data) // A damaged file is not merged into.
	i := slices.IndexFunc(all, func(other kubeconfig.Config) bool { return other.Cluster == f.Cluster && other.Context != f.Context })
	if i < 0 || len(ours) == 0 {
		return false
	}
	theirs := f.certs(all[i].CA)
	return len(theirs) > 0 && !slices.ContainsFunc(ours, theirs.HasKey)
}

// certs is nil for a source that holds no certificates.
func (f File) certs(s kubeconfig.Source) plan.Certs {
	certs, _ := pki.ParseCerts(f.content(s))
	return certs
}

// leaf returns the first of a source's certificates, or nil.
func (f File) leaf(s kubeconfig.Source) *x509.Certificate {
	return (&plan.File{Certs: f.certs(s)}).Cert()
}

// content is nil for a source that is unset or cannot be read.
func (f File) content(s kubeconfig.Source) []byte {
	if len(s.Data) > 0 || s.Path == "" {
		return s.Data
	}
	data, _, _ := disk.Read(kubeconfig.Locate(f.Dest, s.Path), pki.MaxFileSize)
	return data
}

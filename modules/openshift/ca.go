package openshift

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/certwright/certwright/modules/openshift/host"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/ca/opensslca"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
)

// CA checks the CA that is there, and adds whichever of OpenSSL's files it lacks. It makes
// one only when it is given surveys, and neither they nor the CA host show that one has existed.
var CA = ansible.New("ca.openshift_ca", ansible.Doc{}, ensureCA)

type caOptions struct {
	CA         directory        `json:"ca" required:"true"`
	Config     opensslca.Config `json:"config" required:"true"`
	Surveys    []witness        `json:"surveys" opaque:"true"`
	KeyType    string           `json:"key_type" choices:"ecdsa-p256,ecdsa-p384,rsa-2048,rsa-3072,rsa-4096,ed25519"`
	StartOver  bool             `json:"start_over"`
	Renew      bool             `json:"renew"`
	Persistent bool             `json:"persistent"`
}

// A witness is a survey's result as Ansible registers it, also where there was none.
type witness struct {
	Item        string         `json:"item"`
	Unreachable bool           `json:"unreachable"`
	Survey      *host.Surveyed `json:"survey"`
}

type caResult struct {
	ansible.Result
	Exists bool `json:"exists"`
}

func ensureCA(c *ansible.Context, o *caOptions) (*caResult, error) {
	validFor, err := pki.ParseDuration(o.CA.ValidFor)
	if err != nil {
		return nil, fmt.Errorf("etcd_ca_default_days: %w", err)
	}
	s, err := o.CA.open(c)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	ca, err := s.CAs.Get(caName)
	if err != nil {
		return nil, err
	}
	if ca == nil {
		if o.Surveys == nil {
			return &caResult{}, nil
		}
		if err := o.proveAbsence(); err != nil {
			return nil, err
		}
	}
	making := &wire.CAOptions{KeyType: pki.KeyType(o.KeyType), ValidFor: validFor, Renew: o.Renew, Persistent: o.Persistent}
	if err = authority.MakeCAs(s, making, []string{caName}); err == nil {
		err = authority.MaintainCAs(s, making)
	}
	if err == nil {
		err = o.addBooks(s, max(1, int(validFor/pki.Day)))
	}
	if err == nil {
		err = s.Commit()
	}
	if err != nil {
		return nil, err
	}
	c.WarnAll(s.Warnings)
	return &caResult{Result: ansible.Result{Changes: s.Changes}, Exists: true}, nil
}

// proveAbsence fails if anything shows that the cluster has a CA already.
func (o *caOptions) proveAbsence() error {
	for _, path := range []string{o.CA.Index, o.CA.Certs} {
		if data, _ := os.ReadFile(path); len(data) > 0 || hasEntries(path) {
			return fmt.Errorf("%s and %s are missing, but %s shows that the CA has signed; restore them, or move %s away", o.CA.Cert, o.CA.Key, path, o.CA.Dir)
		}
	}
	if o.StartOver {
		return nil
	}
	var signs []string
	if hasEntries(o.CA.Generated) {
		signs = append(signs, "the CA host has "+o.CA.Generated)
	}
	for _, w := range o.Surveys {
		if w.Unreachable || w.Survey == nil {
			signs = append(signs, cmp.Or(w.Item, "a host")+" could not be asked")
		} else if path := w.Survey.Have.Trace(w.Survey.Want(), caName); path != "" {
			signs = append(signs, w.Survey.Host+" has "+path)
		}
	}
	if len(signs) == 0 {
		return nil
	}
	return fmt.Errorf("there is no CA in %s, and none is made, because the cluster may have one: %s. Set etcd_ca_host to the host that has the CA, or "+
		"restore the folder from a backup. To replace the cluster's CA, with downtime, set etcd_ca_start_over and etcd_certificates_redeploy",
		o.CA.Dir, strings.Join(signs, "; "))
}

func hasEntries(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return len(entries) > 0
}

// addBooks adds what "openssl ca" needs and the directory lacks. It replaces nothing.
func (o *caOptions) addBooks(s *store.Store, days int) error {
	books, err := opensslca.Open(o.CA.Paths)
	if err != nil {
		return err
	}
	k := o.Config
	text, err := k.Render(o.CA.Paths, o.CA.Cert, o.CA.Key, days)
	if err = cmp.Or(err, host.Absolute(k.Path, k.CRLDir, k.CRLNumber)); err != nil {
		return err
	}
	files := []disk.File{opensslca.File(o.CA.Index, nil), books.SerialFile(), opensslca.File(k.Path, text)}
	if !disk.Exists(k.Path) {
		files = append(files, opensslca.File(k.CRLNumber, []byte("01\n")))
	}
	for _, f := range files {
		if !disk.Exists(f.Path) {
			s.Files.Add(f)
			s.Changes = append(s.Changes, change.Change{Path: f.Path, Action: change.Create, Reason: change.Missing})
		}
	}
	for _, dir := range []string{o.CA.Certs, k.CRLDir, filepath.Join(o.CA.Dir, "fragments")} {
		s.Files.Mkdir(dir, 0o700, nil)
	}
	return nil
}

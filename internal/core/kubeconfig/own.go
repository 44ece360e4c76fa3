package kubeconfig

import (
	"cmp"
	"errors"
	"slices"

	"github.com/certwright/certwright/internal/core/pki"
)

// An Owner is whom a kubeconfig is kept for. People add other users to such a file, and
// leave any context as the current one.
type Owner struct {
	// Cluster and User are the usual names of its entries.
	Cluster, User string
	// CommonName and CertPath identify a user entry that has another name.
	CommonName, CertPath string
	// Program is set for a program's file: that uses the current context, whatever it holds.
	Program bool
}

// ErrNoOwn means that a kubeconfig is sound, but all of its users are someone else's.
var ErrNoOwn = errors.New("it holds several users, and not its own")

// Own reads the context with the owner's user. If that cannot be decoded, the result still has its names.
func Own(data []byte, o Owner) (Config, error) {
	doc, err := load(data)
	if err != nil {
		return Config{}, err
	}
	var own Config
	var best []int
	err = errors.New("it holds no context with a cluster and a user")
	for _, entry := range doc.entries("context") {
		c, damage := doc.config(entry)
		if doc.find("cluster", c.Cluster) == nil || doc.find("user", c.User) == nil {
			continue
		}
		current := c.Context == text(doc.root, "current-context")
		rank := []int{count(c.User == o.User), count(o.has(c.Cert)), count(len(doc.entries("user")) == 1 || (o.Program && current))}
		if slices.Max(rank) == 0 {
			if best == nil {
				err = ErrNoOwn
			}
			continue
		}
		if rank = append(rank, count(c.Cluster == o.Cluster), count(current)); slices.Compare(rank, best) > 0 {
			own, best, err = c, rank, damage
		}
	}
	return own, err
}

func (o Owner) has(cert Source) bool {
	certs, _ := pki.ParseCerts(cert.Data) // A damaged one is nobody's.
	return (len(certs) > 0 && certs[0].Subject.CommonName == o.CommonName) || (o.CertPath != "" && cert.Path == o.CertPath)
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

// UpdateOwn sets the server, the CA, the certificate and the key of the owner's entries;
// those that c leaves empty stay. A file that has only other users gets c's entries beside them.
func UpdateOwn(existing []byte, o Owner, c Config) ([]byte, error) {
	own, err := Own(existing, o)
	if errors.Is(err, ErrNoOwn) && !o.Program {
		return Merge(existing, c)
	}
	if own.User == "" {
		return nil, cmp.Or(err, errors.New("its user has no name"))
	}
	doc, _ := load(existing) // Own has read it.
	c.Cluster, c.User = own.Cluster, own.User
	doc.setAccess(c)
	return doc.bytes(existing)
}

package opensslca

import (
	_ "embed"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Config is what an openssl.cnf for the CA says.
type Config struct {
	Paths
	Cert, Key, CRLDir, CRLNumber string
	Days                         int
	// The names of its sections.
	Name, Request, Self, Server, Peer, Client string
}

//go:embed openssl.cnf.tmpl
var configText string

var sectionName = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

// Render writes an openssl.cnf that needs no other file. As with OpenShift's,
// a request takes its names from the environment variable SAN.
func (c Config) Render() ([]byte, error) {
	for _, name := range []string{c.Name, c.Request, c.Self, c.Server, c.Peer, c.Client} {
		if !sectionName.MatchString(name) {
			return nil, fmt.Errorf("%q cannot name a section of openssl.cnf; use letters, digits, dots, hyphens and underscores", name)
		}
	}
	escape := strings.NewReplacer(`\`, `\\`, `$`, `\$`, `#`, `\#`, `"`, `\"`, `'`, `\'`, "`", "\\`", "\n", `\n`, "\r", `\r`)
	values := map[string]string{
		"name": c.Name, "request": c.Request, "self": c.Self, "server": c.Server, "peer": c.Peer, "client": c.Client,
		"cert": c.Cert, "key": c.Key, "index": c.Index, "serial": c.Serial, "certs": c.Certs,
		"crl_dir": c.CRLDir, "crl_number": c.CRLNumber, "days": strconv.Itoa(c.Days),
	}
	var pairs []string
	for name, value := range values {
		pairs = append(pairs, "<"+name+">", escape.Replace(value))
	}
	return []byte(strings.NewReplacer(pairs...).Replace(configText)), nil
}

package opensslca

import (
	_ "embed"
	"fmt"
	"strconv"
	"strings"

	"github.com/certwright/certwright/internal/core/lazy"
)

// Config is the place of an openssl.cnf for the CA, and what it says besides the books. From Name on, the fields name its sections.
type Config struct {
	Path      string `json:"path" required:"true" path:"true"`
	CRLDir    string `json:"crl_dir" required:"true" path:"true"`
	CRLNumber string `json:"crl_number" required:"true" path:"true"`
	Name      string `json:"name" required:"true"`
	Request   string `json:"request" required:"true"`
	Self      string `json:"self" required:"true"`
	Server    string `json:"server" required:"true"`
	Peer      string `json:"peer" required:"true"`
	Client    string `json:"client" required:"true"`
}

//go:embed openssl.cnf.tmpl
var configText string

var sectionName = lazy.Regexp(`^[A-Za-z0-9_.-]+$`)

// Render writes an openssl.cnf that needs no other file. As with OpenShift's,
// a request takes its names from the environment variable SAN.
func (c Config) Render(p Paths, cert, key string, days int) ([]byte, error) {
	for _, name := range []string{c.Name, c.Request, c.Self, c.Server, c.Peer, c.Client} {
		if !sectionName().MatchString(name) {
			return nil, fmt.Errorf("%q cannot name a section of openssl.cnf; use letters, digits, dots, hyphens and underscores", name)
		}
	}
	escape := strings.NewReplacer(`\`, `\\`, `$`, `\$`, `#`, `\#`, `"`, `\"`, `'`, `\'`, "`", "\\`", "\n", `\n`, "\r", `\r`)
	values := map[string]string{
		"name": c.Name, "request": c.Request, "self": c.Self, "server": c.Server, "peer": c.Peer, "client": c.Client,
		"cert": cert, "key": key, "index": p.Index, "serial": p.Serial, "certs": p.Certs,
		"crl_dir": c.CRLDir, "crl_number": c.CRLNumber, "days": strconv.Itoa(days),
	}
	var pairs []string
	for name, value := range values {
		pairs = append(pairs, "<"+name+">", escape.Replace(value))
	}
	return []byte(strings.NewReplacer(pairs...).Replace(configText)), nil
}

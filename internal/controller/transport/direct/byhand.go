package direct

import (
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/certwright/certwright/internal/controller/inventory"
)

// ByHand returns the words with which a person runs a shell command on a host as the
// transport would, through OpenSSH's client and sudo. They are safe to print, and so are
// nil where the way in takes a key from a variable, or a command, which may hold a secret.
func (t *Transport) ByHand(name, command string) []string {
	tg, err := t.target(name)
	if err != nil {
		return nil
	}
	words := []string{"sh", "-c", command}
	if tg.sudo != nil {
		words = slices.Concat(tg.sudo.command, []string{"-u", tg.sudo.user}, words)
		command = shellescape.QuoteCommand(words)
	}
	if tg.link == nil {
		return words
	}
	words = sshWords(t.inventory.Hosts[name], tg.sudo != nil && tg.sudo.password != "")
	if words == nil {
		return nil
	}
	return append(words, command)
}

func sshWords(h *inventory.Host, terminal bool) []string {
	req := (&reader{host: h}).request()
	if req.key != "" || strings.HasPrefix(req.alias, "-") {
		return nil
	}
	words := []string{"ssh"}
	if terminal {
		words = append(words, "-t")
	}
	if req.file != "" {
		words = append(words, "-F", req.file)
	}
	for _, o := range req.options {
		switch key := o.Key(); {
		case strings.HasSuffix(key, "command"):
			return nil
		case key == "setenv", key == "stricthostkeychecking", strings.HasPrefix(key, "control"):
			// The first may hold a secret, and the transport obeys neither of the others.
		default:
			line := o.Name + "="
			for _, arg := range o.Args {
				if strings.ContainsAny(arg, " \t\"'\\#") {
					arg = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(arg) + `"`
				}
				line += arg + " "
			}
			words = append(words, "-o", strings.TrimSuffix(line, " "))
		}
	}
	return append(words, req.alias)
}

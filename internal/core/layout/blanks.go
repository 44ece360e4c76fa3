package layout

import (
	"strconv"
	"strings"

	"github.com/certwright/certwright/internal/core/lazy"
)

// A Fact is something that the controller cannot know when it resolves a table. Facts are bits.
type Fact uint8

// The CA directory knows the first two, and the configuration of k3s or RKE2 the others: see Rancher.
const (
	agentPassword Fact = 1 << iota
	encrypted
	configured
	oldAgentToken
	noEtcd
	noAPI
)

// When keeps a row to the hosts of which all of If is true, and none of IfNot.
type When struct {
	If, IfNot Fact `json:",omitzero"`
}

func (w When) holds(facts Fact) bool { return facts&w.If == w.If && facts&w.IfNot == 0 }

func (h *Host) facts() (facts Fact) {
	r := h.Rancher()
	for bit, holds := range []bool{h.Cluster.AgentToken, h.Cluster.Encrypt, r.Configured, r.OldAgentToken, r.NoEtcd, r.NoAPI} {
		if holds {
			facts |= 1 << bit
		}
	}
	return facts
}

// Blanks stand for what may change with the host's routes or configuration. For fills them in.
const (
	// These are entries of a list of names.
	addresses    = "{addresses}"
	nodeNames    = "{node names}"
	kubeletNames = "{kubelet names}"

	// These are parts of a listener's address or of a server's URL.
	address   = "{address}"
	apiPort   = "{API port}"
	localAPI  = "{local API}"
	innerHost = "{inner host}"
	innerPort = "{inner port}"
)

var blank, fileBlank = lazy.Regexp(`\{[\w ]+\}`), lazy.Regexp(`\{file:.+\}`)

func (w *Want) fill(text string) string {
	h := &w.Host
	inURL := func(host string) string { return strings.TrimSuffix(hostPort(host, 0), ":0") }
	return blank().ReplaceAllStringFunc(text, func(name string) string {
		switch name {
		case address:
			return inURL(h.Address())
		case apiPort:
			return strconv.Itoa(h.APIPort())
		case localAPI:
			return h.localAPI()
		case innerHost:
			return inURL(h.innerHost())
		case innerPort:
			return strconv.Itoa(h.APIPort() + 1)
		}
		return name
	})
}

func (w *Want) fillAll(list []string) (filled []string) {
	for _, entry := range list {
		switch {
		case entry == addresses:
			filled = append(filled, w.Host.Addresses...)
		case entry == nodeNames:
			filled = append(filled, w.Host.NodeNames()...)
		case entry == kubeletNames:
			filled = append(filled, w.Host.kubeletNames()...)
		case strings.Contains(entry, "{"):
			filled = append(filled, w.fill(entry))
		default:
			filled = append(filled, entry)
		}
	}
	return filled
}

// fillFiles replaces each {file:PATH} in a Text by that file's place on the host, in quotes.
func (w *Want) fillFiles(text string) string {
	return fileBlank().ReplaceAllStringFunc(text, func(name string) string { return strconv.Quote(w.Abs(name[len("{file:") : len(name)-1])) })
}

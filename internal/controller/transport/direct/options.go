package direct

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/controller/transport/sshconfig"
	"github.com/certwright/certwright/internal/core/plan"
)

// Every OpenSSH option is honoured, without effect here, or refused.
var (
	honoured = strings.Fields(`addressfamily bindaddress casignaturealgorithms certificatefile ciphers
		connectionattempts connecttimeout forwardagent globalknownhostsfile hostkeyalgorithms hostkeyalias hostname
		identitiesonly identityagent identityfile ignoreunknown kbdinteractiveauthentication kexalgorithms macs
		passwordauthentication port preferredauthentications proxycommand proxyjump pubkeyacceptedalgorithms
		pubkeyauthentication requiredrsasize serveralivecountmax serveraliveinterval setenv stricthostkeychecking tag
		user userknownhostsfile`)

	// withoutEffect tune what a client has no use for when it keeps one connection,
	// has no terminal, never prompts and never writes to known_hosts. The GSSAPI ones
	// are in distributions' stock files; a host that takes nothing else refuses the login.
	withoutEffect = strings.Fields(`addkeystoagent batchmode canonicaldomains canonicalizefallbacklocal
		canonicalizemaxdots canonicalizepermittedcnames clearallforwardings compression compressionlevel
		controlmaster controlpath controlpersist enableescapecommandline enablesshkeysign escapechar
		exitonforwardfailure fingerprinthash forwardx11 forwardx11timeout forwardx11trusted gatewayports
		gssapiauthentication gssapidelegatecredentials gssapikexalgorithms gssapikeyexchange gssapitrustdns
		hashknownhosts ipqos loglevel logverbose numberofpasswordprompts obscurekeystroketiming protocol rekeylimit
		sendenv streamlocalbindmask streamlocalbindunlink syslogfacility tcpkeepalive updatehostkeys usekeychain
		useroaming visualhostkey warnweakcrypto xauthlocation`)

	// switchedOff are refused unless they are set to "no" or "none".
	switchedOff = strings.Fields(`canonicalizehostname checkhostip forkafterauthentication hostbasedauthentication
		knownhostscommand nohostauthenticationforlocalhost permitlocalcommand pkcs11provider proxyusefdpass
		remotecommand requesttty revokedhostkeys stdinnull tunnel verifyhostkeydns`)
)

// A settings reads typed values from a host's options and keeps the first error.
type settings struct {
	sshconfig.Options
	err error
}

func (s *settings) fail(o sshconfig.Option, problem string) {
	s.err = cmp.Or(s.err, fmt.Errorf("the SSH option %s %s", o, problem))
}

func (s *settings) refuseUnsupported() {
	ignorable := strings.Split(strings.ToLower(s.Get("ignoreunknown").Value()), ",")
	for _, o := range s.Options {
		key, value := o.Key(), strings.ToLower(o.Value())
		switch {
		case slices.Contains(honoured, key), slices.Contains(withoutEffect, key):
		case slices.Contains(switchedOff, key):
			if value != "no" && value != "none" && value != "false" && (key != "requesttty" || value != "auto") {
				s.fail(o, notSupported)
			}
		case !sshconfig.Match(ignorable, key):
			s.fail(o, notSupported)
		}
	}
}

func (s *settings) flag(key string, unset bool) bool {
	switch o := s.Get(key); strings.ToLower(o.Value()) {
	case "":
		return unset
	case "yes", "true", "unbound", "host-bound":
		return true
	case "no", "false":
	default:
		s.fail(o, fmt.Sprintf("is %q; use yes or no", o.Value()))
	}
	return false
}

func (s *settings) number(key string, unset, least, most int) int {
	o := s.Get(key)
	if o.Name == "" {
		return unset
	}
	n, err := strconv.Atoi(o.Value())
	if err != nil || n < least || n > most {
		s.fail(o, fmt.Sprintf("is %q; give a number from %d to %d", o.Value(), least, most))
	}
	return n
}

// seconds reads a time. Zero, which means "never" to ssh, gives the default too:
// a stalled host must not hold up a run for ever.
func (s *settings) seconds(key string, unset time.Duration) time.Duration {
	o := s.Get(key)
	text := strings.ToLower(o.Value())
	if text == "" || text == "none" {
		return unset
	}
	if last := text[len(text)-1]; last >= '0' && last <= '9' {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		s.fail(o, fmt.Sprintf("is %q; give a number of seconds", o.Value()))
	}
	return cmp.Or(d, unset)
}

// algorithms applies a list in ssh's form (plain, or with +, - or ^ in front) to the
// algorithms that are on by default and those that must be asked for.
func (s *settings) algorithms(key string, standard, legacy []string) []string {
	o := s.Get(key)
	list := o.Value()
	if list == "" {
		return standard
	}
	patterns := strings.Split(strings.TrimLeft(list, "+-^"), ",")
	var named []string
	for _, pattern := range patterns {
		for _, name := range slices.Concat(standard, legacy) {
			if sshconfig.Match([]string{pattern}, name) {
				named = plan.Union(named, name)
			}
		}
	}
	others := plan.Without(standard, named)
	switch list[0] {
	case '+':
		named = slices.Concat(others, named)
	case '-':
		named = others
	case '^':
		named = slices.Concat(named, others)
	}
	if len(named) == 0 {
		s.fail(o, "leaves no algorithm that the direct transport has; add one of "+strings.Join(standard, ", "))
	}
	return named
}

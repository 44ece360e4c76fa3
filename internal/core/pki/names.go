package pki

import (
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/certwright/certwright/internal/core/lazy"
)

// MaxNames is the most names that one certificate may be asked to carry.
const MaxNames = 1000

const (
	maxHostName   = 253
	maxCommonName = 64 // RFC 5280's ub-common-name, which OpenSSL enforces
	maxNesting    = 32
	maxFileName   = 240 // leaves room for a suffix within the usual 255 bytes
)

var (
	// Underscores are not legal in host names, but inventories have them and
	// both Go and OpenSSL match them.
	hostLabel = lazy.Regexp(`^[a-z0-9_]([a-z0-9_-]*[a-z0-9_])?$`)
	// What resolvers or people would take for an IPv4 address.
	nearAddress = lazy.Regexp(`(^|\.)[0-9]+$|^([0-9]+\.){3}[0-9][^.]*$`)
	punycode    = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false))
)

// ParseNames reads host names and addresses from a string with commas, a list
// or nested lists, and returns them canonical, sorted and without repeats.
// Empty entries are dropped.
func ParseNames(v any) ([]string, error) {
	entries := map[string]struct{}{}
	if err := gather(v, entries, 0); err != nil {
		return nil, err
	}
	// Sorted first, so that the same input always gets the same error.
	typed := slices.Sorted(maps.Keys(entries))
	for i, entry := range typed {
		name, err := ParseName(entry)
		if err != nil {
			return nil, err
		}
		typed[i] = name
	}
	slices.Sort(typed)
	return slices.Compact(typed), nil
}

func gather(v any, entries map[string]struct{}, depth int) error {
	if depth > maxNesting {
		return fmt.Errorf("the list of names is nested more than %d deep", maxNesting)
	}
	switch v := v.(type) {
	case nil:
		return nil
	case string:
		for entry := range strings.SplitSeq(v, ",") {
			if entry = strings.TrimSpace(entry); entry != "" {
				entries[entry] = struct{}{}
			}
			if len(entries) > MaxNames {
				return fmt.Errorf("there are more than %d names, the limit for one certificate; use a wildcard", MaxNames)
			}
		}
		return nil
	case []string:
		return gather(strings.Join(v, ","), entries, depth+1)
	case []any:
		for _, item := range v {
			if err := gather(item, entries, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	return fmt.Errorf("%s is not a host name or an address; give text or a list of texts, quoted in YAML", quote(fmt.Sprint(v)))
}

// ParseName returns the canonical form of one host name or address: lower
// case, punycode, no final dot, no brackets, no "IP:" or "DNS:".
func ParseName(s string) (string, error) {
	name, err := canonical(strings.TrimSpace(s))
	if err != nil {
		return "", fmt.Errorf("%s is not a host name or an address: %w", quote(s), err)
	}
	return name, nil
}

func canonical(s string) (string, error) {
	if len(s) > 4*maxHostName {
		return "", errTooLong
	}
	mustBeAddress := false
	if tag, rest, ok := strings.Cut(s, ":"); ok {
		switch strings.ToLower(tag) {
		case "ip", "ip address":
			s, mustBeAddress = strings.TrimSpace(rest), true
		case "dns":
			s = strings.TrimSpace(rest)
		}
	}
	bare := s
	if len(s) > 2 && s[0] == '[' && s[len(s)-1] == ']' {
		bare = s[1 : len(s)-1]
	}
	if addr, err := netip.ParseAddr(bare); err == nil {
		if addr.Zone() != "" {
			return "", errors.New("a certificate cannot hold a zone; leave out the % and what follows")
		}
		return addr.Unmap().String(), nil
	}
	if err := commonMistake(s); err != nil {
		return "", err
	}
	if mustBeAddress {
		return "", errAddress
	}
	return hostName(s)
}

var (
	errTooLong = fmt.Errorf("it is longer than %d characters", maxHostName)
	errAddress = errors.New("an IPv4 address is four numbers from 0 to 255 without leading zeros")
)

func commonMistake(s string) error {
	switch {
	case s == "":
		return errors.New("it is empty")
	case strings.Contains(s, "{{") || strings.Contains(s, "{%"):
		return errors.New("it is a template that was not filled in; check the variable and its quotes")
	case slices.Contains([]string{"true", "false", "none", "null"}, strings.ToLower(s)):
		return errors.New("it looks like a variable that is unset or a boolean; check where it comes from")
	case strings.ContainsFunc(s, unicode.IsSpace):
		return errors.New("it holds white space; separate names with commas or give a list")
	case strings.Contains(s, "/"):
		return errors.New("a certificate holds single names, not networks, paths or URLs; list each one")
	case strings.Contains(s, ":"):
		return errors.New("leave out the port, or check the IPv6 address")
	}
	return nil
}

func hostName(s string) (string, error) {
	rest, wildcard := strings.CutPrefix(s, "*.")
	if strings.ContainsFunc(rest, func(r rune) bool { return r > unicode.MaxASCII }) {
		ascii, err := punycode.ToASCII(rest)
		if err != nil || !utf8.ValidString(rest) {
			return "", errors.New("it has no punycode form")
		}
		if err := commonMistake(ascii); err != nil {
			return "", err
		}
		rest = ascii
	}
	rest = strings.ToLower(strings.TrimSuffix(rest, "."))
	if nearAddress().MatchString(rest) {
		return "", errAddress
	}
	for label := range strings.SplitSeq(rest, ".") {
		if !hostLabel().MatchString(label) {
			return "", errors.New("use letters, digits and inner hyphens between single dots, and * only as the whole first part")
		}
	}
	if wildcard {
		rest = "*." + rest
	}
	if len(rest) > maxHostName {
		return "", errTooLong
	}
	return rest, commonMistake(rest)
}

// NamesOf returns a certificate's host names and addresses in the form of
// [ParseNames]. An address that was stored as a DNS name is left out, because
// no TLS client matches it.
func NamesOf(cert *x509.Certificate) []string {
	var names []string
	for _, name := range cert.DNSNames {
		if _, err := netip.ParseAddr(name); err != nil {
			names = append(names, strings.ToLower(strings.TrimSuffix(name, ".")))
		}
	}
	for _, ip := range cert.IPAddresses {
		if addr, ok := netip.AddrFromSlice(ip); ok {
			names = append(names, addr.Unmap().String())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func splitNames(names []string) (hosts []string, addresses []net.IP) {
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			addresses = append(addresses, ip)
		} else {
			hosts = append(hosts, name)
		}
	}
	return hosts, addresses
}

// CommonName returns name if it fits a certificate's common name, and
// otherwise its start with a hash of the whole.
func CommonName(name string) string {
	if utf8.RuneCountInString(name) <= maxCommonName {
		return name
	}
	suffix := "-" + Sum([]byte(name))[:16]
	return string([]rune(name)[:maxCommonName-len(suffix)]) + suffix
}

// CheckFileName reports why a host name or a prefix is not safe as one
// element of a path.
func CheckFileName(name string) error {
	var why string
	switch {
	case strings.TrimSpace(name) == "":
		why = "it is empty"
	case name == "." || name == ".." || strings.ContainsAny(name, `/\`):
		why = "it is a path; give a plain name without slashes"
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		why = "it holds a line break or another character that does not print; remove that"
	case strings.Contains(name, "{{"):
		why = "it is a template that was not filled in; check the variable and its quotes"
	case len(name) > maxFileName:
		why = fmt.Sprintf("it is longer than %d bytes; use a shorter one", maxFileName)
	default:
		return nil
	}
	return fmt.Errorf("%s cannot name a file: %s", quote(name), why)
}

// quote shows a user's value in an error, on one line and of bounded length.
func quote(s string) string {
	const limit = 300
	if len(s) > limit {
		return strconv.Quote(s[:limit]) + "..."
	}
	return strconv.Quote(s)
}

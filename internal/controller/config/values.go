package config

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/certwright/certwright/internal/core/coerce"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// ParseEndpoint reads https://host:port. The scheme may be left out, and then the port is 6443 unless given.
func ParseEndpoint(text string) (string, error) {
	full, defaultPort := text, 443
	if !strings.Contains(text, "://") {
		full, defaultPort = "https://"+text, 6443
		if ip, err := netip.ParseAddr(text); err == nil {
			full = layout.URL(ip.String(), defaultPort)
		}
	}
	u, err := url.Parse(full)
	if err == nil && u.User != nil {
		return "", fmt.Errorf("%q holds a user; write https://host:port", u.Redacted())
	}
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" || u.RawQuery+u.Fragment != "" ||
		(strings.Contains(u.Hostname(), ":") && !strings.HasPrefix(u.Host, "[")) {
		return "", fmt.Errorf("%q is not an API endpoint; write https://host:port, with an IPv6 address in brackets", text)
	}
	host, err := pki.ParseName(u.Hostname())
	if err != nil || strings.Contains(host, "*") {
		return "", fmt.Errorf("%q does not hold a host name or address; write https://host:port", text)
	}
	port := defaultPort
	if u.Port() != "" {
		if port, err = parsePort(u.Port()); err != nil {
			return "", fmt.Errorf("in %q, %w", text, err)
		}
	}
	return layout.URL(host, port), nil
}

func parsePort(raw any) (int, error) {
	port, err := coerce.Int(raw)
	if err != nil || port < 1 || port > 65535 {
		return 0, fmt.Errorf("%q is not a port; give a number from 1 to 65535", fmt.Sprint(raw))
	}
	return port, nil
}

// parseCIDRs reads one network, or one of each address family, as a list or with commas.
func parseCIDRs(raw any) ([]netip.Prefix, error) {
	var cidrs []netip.Prefix
	for _, text := range fields(raw) {
		cidr, err := netip.ParsePrefix(text)
		if err != nil || cidr.Addr().BitLen()-cidr.Bits() < 2 || cidr.Addr().Is4In6() {
			return nil, fmt.Errorf("%q is not a service network; write it as 10.43.0.0/16 or fd00:43::/112", text)
		}
		cidrs = append(cidrs, cidr.Masked())
	}
	if len(cidrs) > 2 || (len(cidrs) == 2 && cidrs[0].Addr().Is4() == cidrs[1].Addr().Is4()) {
		return nil, fmt.Errorf("%v is more than one network per address family; give one, or one IPv4 and one IPv6", cidrs)
	}
	return cidrs, nil
}

func parseDomain(text string) (string, error) {
	domain, err := pki.ParseName(strings.TrimPrefix(text, "."))
	if _, notAddress := netip.ParseAddr(domain); err != nil || notAddress == nil || strings.Contains(domain, "*") {
		return "", fmt.Errorf("%q is not a domain; give one such as cluster.local", text)
	}
	return domain, nil
}

func parseVersion(text string) (layout.Version, error) {
	v := layout.ParseVersion(text)
	if v == 0 {
		return 0, fmt.Errorf("%q is not a Kubernetes version; write it as \"1.30\" or v1.30.2", text)
	}
	if v.Minor() < 10 {
		return 0, fmt.Errorf("%q is too old to be meant; YAML reads 1.30 as the number 1.3, so put the version in quotes", text)
	}
	return v, nil
}

var accountPattern = lazy.Regexp(`^[\w.@$\\][\w.@$\\-]*$`)

func parseAccount(name string) (string, error) {
	if !accountPattern().MatchString(name) {
		return "", fmt.Errorf("%q is not the name or number of a user or group; give the user and the group each by itself", name)
	}
	return name, nil
}

// parseHosts reads inventory names, as a list or with commas.
func parseHosts(raw any) ([]string, error) {
	for _, entry := range asList(raw) {
		text, err := coerce.String(entry)
		if _, isBool := entry.(bool); !empty(entry) && (err != nil || isBool || strings.ContainsAny(text, "{[")) {
			return nil, fmt.Errorf("%q is not a host's name; give a list of inventory names", fmt.Sprint(entry))
		}
	}
	return fields(raw), nil
}

// ParseListeners reads pki_endpoints, each as host:port or https://host:port. An empty list means none, so the result is never nil.
func ParseListeners(raw any) ([]string, error) {
	listeners := []string{}
	for _, entry := range fields(raw) {
		host, number, _ := net.SplitHostPort(strings.TrimSuffix(strings.TrimPrefix(entry, "https://"), "/"))
		name, nameErr := pki.ParseName(host)
		port, portErr := parsePort(number)
		if nameErr != nil || portErr != nil || name == "" || name[0] == '*' {
			return nil, fmt.Errorf("%q is not a listener; write host:port, as in 10.0.0.1:2379 or [fd00::1]:2379", entry)
		}
		listeners = plan.Union(listeners, net.JoinHostPort(name, strconv.Itoa(port)))
	}
	return listeners, nil
}

// asList takes a single value for a list of one.
func asList(raw any) []any {
	if list, isList := raw.([]any); isList {
		return list
	}
	return []any{raw}
}

func atCommas(text string) (parts []any) {
	for part := range strings.SplitSeq(text, ",") {
		parts = append(parts, strings.TrimSpace(part))
	}
	return parts
}

// items returns the parts of a value or of nested lists that commas separate, but for the blank ones.
func items(raw any) (all []string) {
	list, isList := raw.([]any)
	if !isList && raw != nil {
		return coerce.SplitList(fmt.Sprint(raw))
	}
	for _, entry := range list {
		all = append(all, items(entry)...)
	}
	return all
}

// fields is items for words, which spaces separate too.
func fields(raw any) []string { return strings.Fields(strings.Join(items(raw), " ")) }

// orderedNames is pki.ParseNames with the first name given kept first.
func orderedNames(raw any) ([]string, error) {
	names, err := pki.ParseNames(raw)
	if err != nil || len(names) < 2 {
		return names, err
	}
	first, err := pki.ParseName(items(raw)[0])
	return plan.Union([]string{first}, names...), err
}

// ParseGroups reads a list, or a string with commas.
func ParseGroups(raw any) ([]string, error) {
	var groups []string
	if text, isText := raw.(string); isText && !strings.HasPrefix(text, "[") {
		raw = atCommas(text)
	}
	for _, item := range asList(raw) {
		group, err := coerce.String(item)
		if _, isBool := item.(bool); err != nil || isBool || strings.HasPrefix(group, "[") {
			return nil, fmt.Errorf("%q is not a group's name; separate names with commas, or give a list of quoted names", fmt.Sprint(item))
		}
		groups = append(groups, group)
	}
	return groups, nil
}

package files

import (
	"encoding/binary"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// defaultAddress returns the host's address on its default route, if it has one.
func defaultAddress(ipv6 bool) netip.Addr {
	table, _ := os.ReadFile(map[bool]string{false: "/proc/net/route", true: "/proc/net/ipv6_route"}[ipv6])
	name, gateway := defaultRoute(string(table))
	link, err := net.InterfaceByName(name)
	if err != nil {
		return netip.Addr{}
	}
	addresses, _ := link.Addrs()
	var first netip.Addr
	for _, a := range addresses {
		prefix, _ := netip.ParsePrefix(a.String())
		switch own := prefix.Addr(); {
		case !own.IsGlobalUnicast() || own.Is6() != ipv6:
		case prefix.Contains(gateway):
			return own
		case !first.IsValid():
			first = own
		}
	}
	return first
}

// defaultRoute picks the one with the lowest metric from either of the kernel's tables.
func defaultRoute(table string) (link string, gateway netip.Addr) {
	var lowest uint64
	for line := range strings.Lines(table) {
		var name string
		var via netip.Addr
		var metric uint64
		switch f := strings.Fields(line); {
		case len(f) == 11 && f[1] == "00000000" && f[7] == "00000000":
			number, _ := strconv.ParseUint(f[2], 16, 32)
			name, via = f[0], netip.AddrFrom4([4]byte(binary.NativeEndian.AppendUint32(nil, uint32(number))))
			metric, _ = strconv.ParseUint(f[6], 10, 32)
		case len(f) == 10 && f[1] == "00" && f[9] != "lo":
			name = f[9]
			metric, _ = strconv.ParseUint(f[5], 16, 32)
		}
		if name != "" && (link == "" || metric < lowest) {
			link, gateway, lowest = name, via, metric
		}
	}
	return link, gateway
}

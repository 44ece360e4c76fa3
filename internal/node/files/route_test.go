package files

import (
	"fmt"
	"testing"
)

func TestTheDefaultRouteHasTheLowestMetric(t *testing.T) {
	const zeros = "00000000000000000000000000000000"
	for table, want := range map[string]string{
		"Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n" +
			"wlan0\t00000000\t0101A8C0\t0003\t0\t0\t600\t00000000\t0\t0\t0\n" +
			"tun0\t00000000\t0100080A\t0003\t0\t0\t0\t00000080\t0\t0\t0\n" +
			"eth0\t00000000\t010200C0\t0003\t0\t0\t100\t00000000\t0\t0\t0\n": "eth0 192.0.2.1",
		zeros + " 00 " + zeros + " 00 fe800000000000000000000000000001 00000400 00000001 00000000 00000003 eth1\n" +
			zeros + " 00 " + zeros + " 00 " + zeros + " 00000000 00000001 00000000 00200200 lo\n": "eth1 invalid IP",
		"": " invalid IP",
	} {
		if link, gateway := defaultRoute(table); fmt.Sprint(link, " ", gateway) != want {
			t.Errorf("got %s %s, want %s", link, gateway, want)
		}
	}
}

package pki

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func TestNamesAsPeopleTypeThem(t *testing.T) {
	long := strings.Repeat("a", 70) + ".example"
	for _, c := range []struct {
		typed any
		want  string
	}{
		{"[fd00::1]", "fd00::1"}, {"FD00:0:0::1", "fd00::1"}, {" 10.0.0.1 ", "10.0.0.1"},
		{"IP:10.0.0.1", "10.0.0.1"}, {"IP Address:FD00:0:0:0:0:0:0:1", "fd00::1"}, {"::ffff:10.0.0.1", "10.0.0.1"},
		{"DNS:a.example", "a.example"}, {"Node-1.Example.COM.", "node-1.example.com"},
		{"Bücher.example", "xn--bcher-kva.example"}, {"*.bücher.example.", "*.xn--bcher-kva.example"},
		{"*.apps.example", "*.apps.example"}, {"etcd_1", "etcd_1"}, {"10.0.0.1.nip.example", "10.0.0.1.nip.example"},
		{"a.example\n", "a.example"}, {"\u00a0a.example", "a.example"}, {long, long},
		{"b, a,,A.", "a b"}, {[]any{"c", []any{"b,a", nil, ""}, []string{"a"}}, "a b c"}, {nil, ""},
	} {
		got, err := ParseNames(c.typed)
		if err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("ParseNames(%q) = %q, %v; want %q", c.typed, got, err, c.want)
		}
	}
}

func TestBadNamesAreQuoted(t *testing.T) {
	for _, typed := range []any{
		true, 12.5, json.Number("7"), map[string]any{"a": "b"}, "true", "None", "{{ ip }}", "10.0.0.1 10.0.0.2x", "10.0.0.2x",
		"10.0.0.300", "010.0.0.1", "10.0.1", "10.0.0.1.", "10.0.0.0/24", "IP:a.example", "fe80::1%eth0", "fd00::g", "a:2379",
		"https://a", "../x", "a\nb", "a..b", "-a", "*", "a.*.b", "[a]", "DNS:", "a@b", "\xff", strings.Repeat("a.", 127) + "a",
	} {
		_, err := ParseNames([]any{"fine", typed})
		wantError(t, err, strconv.Quote(fmt.Sprint(typed)))
	}
}

func TestNameLimits(t *testing.T) {
	var names []string
	for i := range MaxNames + 1 {
		names = append(names, fmt.Sprintf("h%d", i))
	}
	if got := must(ParseNames(names[:MaxNames])); len(got) != MaxNames {
		t.Errorf("got %d names", len(got))
	}
	_, err := ParseNames(names)
	wantError(t, err, "more than 1000")

	var nested any = "a"
	for range 100 {
		nested = []any{nested}
	}
	_, err = ParseNames(nested)
	wantError(t, err, "nested")
}

func TestNamesOfIgnoresSpelling(t *testing.T) {
	got := NamesOf(&x509.Certificate{
		DNSNames:    []string{"B.example.", "b.example", "10.0.0.9"},
		IPAddresses: []net.IP{net.ParseIP("10.0.0.1"), net.ParseIP("FD00::1")},
	})
	if want := []string{"10.0.0.1", "b.example", "fd00::1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCommonName(t *testing.T) {
	fits := strings.Repeat("é", 64)
	a, b := CommonName(fits+"a"), CommonName(fits+"b")
	if CommonName(fits) != fits || a == b || utf8.RuneCountInString(a) != 64 || CommonName(a) != a {
		t.Errorf("got %q, %q and %q", CommonName(fits), a, b)
	}
}

func TestCheckFileName(t *testing.T) {
	for _, name := range []string{"node-1.example", "master.etcd-", "fd00::1", "system:node:a", "Jo Doe"} {
		if err := CheckFileName(name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{"", " ", ".", "..", "../x", `a\b`, "a\n", "a\x00", "{{ x }}", strings.Repeat("a", 241)} {
		wantError(t, CheckFileName(name), strconv.Quote(name))
	}
}

func TestDurations(t *testing.T) {
	for typed, want := range map[any]time.Duration{
		nil: 0, "": 0, "10y": 3650 * Day, "90d": 90 * Day, "12h": 12 * time.Hour, "30m": 30 * time.Minute, "45s": 45 * time.Second,
		"7": 7 * Day, 7: 7 * Day, 0.5: 12 * time.Hour, json.Number("30"): 30 * Day, " 1h30m ": 90 * time.Minute, "2 D": 2 * Day,
	} {
		if got, err := ParseDuration(typed); got != want || err != nil {
			t.Errorf("ParseDuration(%v) = %v, %v; want %v", typed, got, err, want)
		}
	}
	for _, typed := range []any{0, "0s", -1, "-1d", "3M", "1w", "d", "1h30", true, "999y", strings.Repeat("9", 30), "1e3", "NaN"} {
		_, err := ParseDuration(typed)
		wantError(t, err, strconv.Quote(fmt.Sprint(typed)))
	}
	for d, want := range map[time.Duration]string{Year: "1y", 36 * time.Hour: "36h", 61 * time.Second: "61s", 0: "0s"} {
		if got := FormatDuration(d); got != want {
			t.Errorf("FormatDuration(%v) = %q, want %q", d, got, want)
		}
	}
}

// A name that is accepted must come back unchanged from a certificate, or
// every run would see drift.
func FuzzName(f *testing.F) {
	for _, seed := range []string{"[FD00::1]", "DNS:*.Bücher.example.", "１０.0.0.1", "a。b", "None.", "a\u00adb", "IP:10.0.0.1"} {
		f.Add(seed)
	}
	ca := newRoot("root")
	f.Fuzz(func(t *testing.T, typed string) {
		name, err := ParseName(typed)
		if err != nil {
			return
		}
		if again, err := ParseName(name); again != name {
			t.Fatalf("%q gives %q and then %q, %v", typed, name, again, err)
		}
		if got := NamesOf(must(ca.Issue(server(name), ca.Key.Public(), now))); !slices.Equal(got, []string{name}) {
			t.Fatalf("%q comes back as %q", name, got)
		}
	})
}

func FuzzDuration(f *testing.F) {
	for _, seed := range []string{"10y", "1h30m", "0.5", "200y"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		if d, err := ParseDuration(typed); err == nil && d != 0 && must(ParseDuration(FormatDuration(d))) != d {
			t.Fatalf("%q does not survive formatting", typed)
		}
	})
}

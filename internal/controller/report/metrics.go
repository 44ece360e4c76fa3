package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/finding"
)

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// metrics gathers gauges in Prometheus' text format, without sample times, which
// node_exporter's textfile collector refuses.
type metrics struct {
	// cluster is the label that the next samples get.
	cluster string
	// The format wants each metric's lines together. names keeps the metrics in order.
	names []string
	lines map[string][]string
	// The collector drops a series that comes twice, and logs an error at every scrape.
	seen map[string]bool
}

func writeMetrics(w io.Writer, d document) error {
	m := &metrics{lines: map[string][]string{}, seen: map[string]bool{}}
	d.measure(m)
	var lines []string
	for _, name := range m.names {
		lines = append(lines, m.lines[name]...)
	}
	_, err := io.WriteString(w, strings.Join(lines, ""))
	return err
}

// gauge adds a sample, whose labels are names and values in turn.
func (m *metrics) gauge(name, help string, value int64, labels ...string) {
	if name = "certwright_" + name; m.lines[name] == nil {
		m.names, m.lines[name] = append(m.names, name), []string{fmt.Sprintf("# HELP %s %s\n# TYPE %[1]s gauge\n", name, help)}
	}
	var pairs []string
	for label := range slices.Chunk(append([]string{"cluster", m.cluster}, labels...), 2) {
		if text := strings.ToValidUTF8(label[1], "\ufffd"); text != "" {
			pairs = append(pairs, label[0]+`="`+labelEscapes.Replace(text)+`"`)
		}
	}
	series := name
	if len(pairs) > 0 {
		series += "{" + strings.Join(pairs, ",") + "}"
	}
	if !m.seen[series] {
		m.seen[series], m.lines[name] = true, append(m.lines[name], fmt.Sprintln(series, value))
	}
}

func bit(b bool) int64 { return map[bool]int64{true: 1}[b] }

func (r audit) measure(m *metrics) {
	for _, c := range r.Clusters {
		audit{c.Report}.measure(m)
	}
	if len(r.Clusters) > 0 {
		return
	}
	m.cluster = r.Cluster
	m.gauge("audit_timestamp_seconds", "When the audit ran.", r.Time.Unix())
	m.gauge("audit_status", "The audit's exit status: 0 fine, 1 warning, 2 critical, 3 could not tell.", int64(r.Status.ExitStatus()))
	for _, s := range []finding.Severity{finding.Warning, finding.Unknown, finding.Critical} {
		m.gauge("findings", "The number of findings of each severity.", int64(r.Count(s)), "severity", string(s))
	}
	for _, f := range r.Findings {
		m.gauge("finding", "One series for each finding, always 1.", 1, "host", f.Host, "path", f.Path, "reason", string(f.Reason), "severity", string(f.Severity))
	}
	for _, c := range r.Certificates {
		m.gauge("certificate_expiry_timestamp_seconds", "When a certificate or the chain above it ends, whichever is first.", c.Expires.Unix(),
			"host", c.Host, "path", c.Path, "part", c.Part, "kind", string(c.Kind), "subject", c.Subject, "issuer", c.Issuer)
	}
	for _, l := range r.Listeners {
		m.gauge("listener_state", "One series for each listener, with the state that a handshake showed, always 1.", 1,
			"host", l.Host, "address", l.Address, "service", l.Service, "state", string(l.State))
	}
	for _, h := range r.Hosts {
		if m.gauge("host_up", "Whether the host answered.", bit(h.Answered), "host", h.Name); h.Answered {
			m.gauge("host_clock_skew_seconds", "How far the host's clock is ahead of the auditor's.", h.SkewSeconds, "host", h.Name)
		}
	}
}

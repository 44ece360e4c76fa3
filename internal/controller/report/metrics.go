package report

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// metrics writes gauges in Prometheus' text format, without sample times, which
// node_exporter's textfile collector refuses.
type metrics struct {
	*bufio.Writer
	cluster string
	// The collector drops a series that comes twice, and logs an error at every scrape.
	seen map[string]bool
}

func (r *Report) writeMetrics(w io.Writer) error {
	m := metrics{bufio.NewWriter(w), r.Cluster, map[string]bool{}}
	m.gauge("audit_timestamp_seconds", "When the audit ran.")(r.Time.Unix())
	m.gauge("audit_status", "The audit's exit status: 0 fine, 1 warning, 2 critical, 3 could not tell.")(int64(r.Status.ExitStatus()))

	sample := m.gauge("findings", "The number of findings of each severity.")
	for _, s := range []Severity{Warning, Unknown, Critical} {
		sample(int64(r.Count(s)), "severity", string(s))
	}
	sample = m.gauge("finding", "One series for each finding, always 1.")
	for _, f := range r.Findings {
		sample(1, "host", f.Host, "path", f.Path, "reason", string(f.Reason), "severity", string(f.Severity))
	}
	sample = m.gauge("certificate_expiry_timestamp_seconds", "When a certificate or the chain above it ends, whichever is first.")
	for _, c := range r.Certificates {
		sample(c.Expires.Unix(), "host", c.Host, "path", c.Path, "part", c.Part, "kind", string(c.Kind), "subject", c.Subject, "issuer", c.Issuer)
	}
	sample = m.gauge("listener_state", "One series for each listener, with the state that a handshake showed, always 1.")
	for _, l := range r.Listeners {
		sample(1, "host", l.Host, "address", l.Address, "service", l.Service, "state", string(l.State))
	}
	sample = m.gauge("host_up", "Whether the host answered.")
	for _, h := range r.Hosts {
		sample(map[bool]int64{true: 1}[h.Answered], "host", h.Name)
	}
	sample = m.gauge("host_clock_skew_seconds", "How far the host's clock is ahead of the auditor's.")
	for _, h := range r.Hosts {
		if h.Answered {
			sample(h.SkewSeconds, "host", h.Name)
		}
	}
	return m.Flush()
}

// gauge returns the writer of a metric's samples, whose labels are names and values in turn.
func (m metrics) gauge(name, help string) func(value int64, labels ...string) {
	name = "certwright_" + name
	return func(value int64, labels ...string) {
		if !m.seen["#"+name] {
			m.seen["#"+name] = true
			fmt.Fprintf(m, "# HELP %s %s\n# TYPE %[1]s gauge\n", name, help)
		}
		labels = append([]string{"cluster", m.cluster}, labels...)
		var pairs []string
		for i := 0; i < len(labels); i += 2 {
			if text := strings.ToValidUTF8(labels[i+1], "\ufffd"); text != "" {
				pairs = append(pairs, labels[i]+`="`+labelEscapes.Replace(text)+`"`)
			}
		}
		series := name
		if len(pairs) > 0 {
			series += "{" + strings.Join(pairs, ",") + "}"
		}
		if !m.seen[series] {
			m.seen[series] = true
			fmt.Fprintln(m, series, value)
		}
	}
}

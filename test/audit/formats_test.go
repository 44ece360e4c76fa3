package audit_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/controller/report"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/test/lab"
)

const hostile = `</script><img src=x onerror="window.owned=1">"\`

// large is a report of 5,000 certificates on 500 hosts. Every 97th leaf has five days
// left or has expired, and one host and its subjects have a name that is markup.
func large() *finding.Report {
	now := time.Now().UTC().Truncate(time.Second)
	r := &finding.Report{Time: now, Cluster: "production", WarningSeconds: 30 * 86400, CriticalSeconds: 7 * 86400}
	for i := range 5000 {
		host, ca := fmt.Sprintf("node%03d", i/10), []string{"kubernetes", "etcd-ca", "front-proxy-ca"}[i/10%3]
		if i/10 == 7 {
			host = hostile + "\n"
		}
		c := finding.Certificate{
			Host: host, Path: fmt.Sprintf("/etc/kubernetes/pki/leaf%d.crt", i%10), Kind: finding.Leaf, Status: finding.OK, Subject: "CN=" + host,
			Issuer: "CN=" + ca, IssuerFingerprint: ca, Fingerprint: fmt.Sprintf("%064x", i), Serial: fmt.Sprintf("5e%06d", i), Expires: now.AddDate(0, 0, 31+i%330),
		}
		switch {
		case i%10 == 0:
			c.Kind, c.Path, c.Subject, c.Fingerprint, c.Expires = finding.CA, "/etc/kubernetes/pki/ca.crt", c.Issuer, ca, now.AddDate(8, 0, 0)
			r.Hosts = append(r.Hosts, finding.Host{Name: host, Answered: true})
			r.Listeners = append(r.Listeners, finding.Listener{Host: host, Address: "10.0.0.1:2379", Service: "etcd", State: finding.Current, Status: finding.OK})
		case i%97 == 71:
			c.Status, c.Expires = finding.Critical, now.AddDate(0, 0, 5-i%2*10)
			r.Findings = append(r.Findings, finding.Finding{
				Host: host, Path: c.Path, Severity: c.Status, Reason: change.Expiring, Message: "it " + finding.Ends(c.Expires, now), Fix: "certwright apply --limit " + host,
			})
		}
		c.NotAfter = c.Expires
		r.Certificates = append(r.Certificates, c)
	}
	r.Finish()
	return r
}

func written(t *testing.T, r *finding.Report, format string) string {
	var text strings.Builder
	check(t, report.Write(&text, r, format, report.Style{}))
	return text.String()
}

func checkMetrics(l *lab.Lab, text string) {
	cmd := l.Command(l.Tool("promtool"), "check", "metrics")
	cmd.Stdin = strings.NewReader(text)
	l.Exec(cmd).OK()
}

func TestPrometheus(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	metrics := written(t, large(), "prometheus")
	checkMetrics(l, metrics)
	rules := l.Checkout("docs", "prometheus", "alerts.yml")
	l.Run(l.Tool("promtool"), "check", "rules", rules).OK()
	l.Run(l.Tool("promtool"), "test", "rules", l.Checkout("docs", "prometheus", "alerts_test.yml")).OK()
	for _, name := range regexp.MustCompile(`certwright_\w+`).FindAllString(l.ReadFile(rules), -1) {
		if !strings.Contains(metrics, "\n"+name+"{") {
			t.Errorf("the rules use %s, which no report has", name)
		}
	}
}

// leastContrast is WCAG's ratio for the least legible text on the page.
const leastContrast = `{
	const light = (colour) => {
		const [r, g, b] = colour.match(/[\d.]+/g).map(v => v / 255).map(v => v <= .04045 ? v / 12.92 : ((v + .055) / 1.055) ** 2.4);
		return .2126 * r + .7152 * g + .0722 * b + .05;
	};
	const behind = (e) => { const c = getComputedStyle(e).backgroundColor; return c == "rgba(0, 0, 0, 0)" ? behind(e.parentElement) : c; };
	Math.min(...[...document.querySelectorAll("main *")].filter(e => e.firstChild?.nodeType == 3 || e.lastChild?.nodeType == 3).map(e => {
		const a = light(getComputedStyle(e).color), b = light(behind(e));
		return Math.max(a / b, b / a);
	}))
}`

func TestPageAt5000Certificates(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	r := large()
	page := l.WriteFile("audit.html", written(t, r, "html"))
	b := newBrowser(t, l)
	is := func(what string, got, want any) {
		t.Helper()
		if got != want {
			t.Errorf("%s: got %v, want %v", what, got, want)
		}
	}
	const tally, firstRow = "#certificates h2 small", "#certificates tbody tr"

	for scheme, background := range map[string]string{"light": "rgb(244, 245, 247)", "dark": "rgb(16, 19, 24)"} {
		b.open(page, scheme, 1280, 1500)
		b.screenshot("large-" + scheme)
		is(scheme+" background", b.eval(`getComputedStyle(document.body).backgroundColor`), background)
		if contrast := b.eval(leastContrast).(float64); contrast < 4.5 {
			t.Errorf("%s: some text has a contrast of %.1f", scheme, contrast)
		}
	}
	is("certificates", b.text(tally), "5,000")
	is("the document stays small", b.eval(`document.querySelectorAll("*").length < 3000`), true)
	is("certificates on the timeline", b.eval(`[...document.querySelectorAll(".mark")].reduce((n, e) => n + +e.innerText, 0)`), 5000.0)
	is("roots of the tree", b.eval(`document.querySelectorAll("#tree > details").length`), 3.0)
	is("shapes for ok and critical", b.eval(`new Set(["ok", "critical"].map(s => getComputedStyle(document.querySelector(".shape." + s)).clipPath)).size`), 2.0)
	is("worst first", strings.HasPrefix(strings.TrimSpace(b.text(firstRow)), "critical"), true)

	b.click("#certificates .pager button:last-child")
	is("second page", b.text("#certificates .pager span"), "51 to 100")
	b.click("#certificates th:nth-child(8) button")
	b.click("#certificates th:nth-child(8) button")
	is("latest first", strings.Contains(b.text(firstRow), "8 years"), true)

	b.click("#search")
	b.call("Input.insertText", object{"text": "NODE499 leaf3"})
	is("search", b.text(tally), "1 of 5,000")
	b.click(firstRow + " button")
	is("details", strings.Contains(b.text("#certificates dl"), "5e004993"), true)
	b.click("#clear")
	b.click(".mark.critical")
	is("a mark's certificates", b.text(tally), strings.TrimSpace(b.text(".mark.critical"))+" of 5,000")
	is("a mark's findings", b.text("#findings h2 small"), fmt.Sprint(strings.TrimSpace(b.text(".mark.critical")), " of ", len(r.Findings)))
	b.click("#tree .twig")
	is("a CA's copies", strings.HasPrefix(b.text(tally), "16"), true)
	b.click("#tiles button")
	is("critical certificates", b.text(tally), fmt.Sprint(len(r.Findings), " of 5,000"))

	b.click("#clear")
	b.click("#search")
	b.call("Input.insertText", object{"text": "onerror"})
	is("markup as text", strings.Contains(b.text("#findings tbody"), hostile), true)
	is("markup as markup", b.eval(`"owned" in window || document.images.length > 0`), false)

	b.open(page, "light", 390, 1400)
	b.screenshot("large-narrow")
	is("a phone need not scroll sideways", b.eval(`document.documentElement.scrollWidth`), 390.0)
	empty := &finding.Report{Time: r.Time}
	empty.Finish()
	b.open(l.WriteFile("empty.html", written(t, empty, "html")), "light", 1280, 600)
	is("no findings", b.text("#findings h2 small"), "none")

	is("errors", strings.Join(b.errors, "\n"), "")
	for _, url := range b.requests {
		is(url+" is the page itself", strings.HasPrefix(url, "file://"+l.Dir) && strings.HasSuffix(url, ".html"), true)
	}
}

// many is a report on 50 clusters whose hosts have the same names. One has expired, three are about to, and one could not be read.
func many() *finding.Report {
	now := time.Now()
	clusters := []finding.Cluster{finding.Refused(errors.New("hosts.ini: line 3 is no group"), now).As("<b>legacy", hostile)}
	for n := range 49 {
		name := fmt.Sprintf("%s-%02d", []string{"prod-eu", "prod-us", "staging"}[n%3], n)
		r := &finding.Report{Time: now, WarningSeconds: 30 * 86400, CriticalSeconds: 7 * 86400}
		days, special := map[int]int{40: -2, 11: 12, 22: 20, 33: 25}[n]
		for i := range 20 {
			c := finding.Certificate{
				Host: fmt.Sprint("etcd", i/4+1), Path: "/etc/etcd/pki/" + []string{"ca", "server", "peer", "client"}[i%4] + ".crt", Kind: finding.Leaf, Status: finding.OK,
				Issuer: "CN=etcd-ca", IssuerFingerprint: name, Fingerprint: fmt.Sprint(name, i), Expires: now.AddDate(0, 0, 40+n*6),
			}
			if c.Subject = "CN=" + c.Host; i%4 == 0 {
				c.Kind, c.Subject, c.Fingerprint, c.Expires = finding.CA, c.Issuer, name, now.AddDate(3+n%6, 0, 0)
				r.Hosts = append(r.Hosts, finding.Host{Name: c.Host, Answered: true})
			} else if special && i < 4 {
				c.Status, c.Expires = map[bool]finding.Severity{true: finding.Critical, false: finding.Warning}[days < 0], now.AddDate(0, 0, days)
				r.Findings = append(r.Findings, finding.Finding{
					Host: c.Host, Path: c.Path, Severity: c.Status, Reason: change.Expiring, Message: "it " + finding.Ends(c.Expires, now), Fix: "certwright renew -i " + name + "/hosts.ini",
				})
			}
			c.NotAfter = c.Expires
			r.Certificates = append(r.Certificates, c)
		}
		r.Finish()
		clusters = append(clusters, r.As(name, name+"/hosts.ini"))
	}
	return finding.Join(clusters, now)
}

func TestFiftyClusters(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	checkMetrics(l, written(t, many(), "prometheus"))
	b := newBrowser(t, l)
	b.open(l.WriteFile("audit.html", written(t, many(), "html")), "light", 1280, 925)
	b.screenshot("clusters")
	starts := func(selector, want string) {
		t.Helper()
		if got := strings.TrimSpace(b.text(selector)); !strings.HasPrefix(got, want) {
			t.Errorf("%s is %q, want %q", selector, got, want)
		}
	}
	starts("#title", "Audit of 50 clusters")
	starts("#chips button", "prod-us-40")
	starts("#chips button:nth-child(2)", "<b>legacy")
	starts("#timeline .lane", "prod-us-40")
	if marked := b.eval(`[...document.querySelectorAll(".mark")].reduce((n, e) => n + +e.innerText, 0)`); marked != 980.0 {
		t.Errorf("the timeline has %v certificates", marked)
	}
	b.click("#chips button")
	starts("#findings h2 small", "3 of 13")
	starts("#certificates h2 small", "20 of 980")
	if len(b.errors) > 0 {
		t.Errorf("the page has errors: %s", b.errors)
	}
}

// Package certinfo is the module cert_info: the command inspect, for a playbook.
package certinfo

import (
	"errors"
	"slices"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/judge"
	"github.com/certwright/certwright/internal/sys/inspect"
)

// Module is cert_info.
var Module = ansible.New("cert_info", ansible.Doc{
	Member: true,
	Short:  "Report on the certificates, keys and kubeconfigs in files and folders",
	Description: `Runs on any host, and changes nothing. It lists every certificate, worst first, whichever tool made it. It finds what has expired or soon will, chains that end before their leaves, keys that do not match, weak keys, loose modes and damaged files. The command C(certwright inspect) gives the same report.

The task succeeds whatever it finds, also for a path that does not exist. Use C(status) or C(findings) to fail it. No key is ever returned.`,
	Examples: `- name: Fail if a certificate has less than two weeks left, or is damaged
  certwright.kube.cert_info:
    paths: [/etc/etcd/pki, /etc/kubernetes]
    critical: 14d
  register: info
  failed_when: info is failed or info.status in ['critical', 'unknown']

- name: Show when each certificate stops working
  ansible.builtin.debug:
    msg: "{{ info.certificates | items2dict(key_name='path', value_name='expires') }}"`,
}, run)

type options struct {
	Paths    []string `json:"paths" required:"true" path:"true" doc:"Files, and folders to search with all that is below them."`
	Warning  any      `json:"warning" doc:"A certificate with less than this left is a warning, such as C(60d) or C(12h). Unset, 30 days."`
	Critical any      `json:"critical" doc:"One with less than this left is critical. Unset, 7 days."`
}

type result struct {
	ansible.Result
	Status       string                `json:"status" doc:"The worst severity of the findings: C(ok), C(warning), C(critical), or C(unknown) if a path could not be judged."`
	Certificates []finding.Certificate `json:"certificates" opaque:"true" doc:"Each certificate's C(path), C(kind), C(status), C(subject), C(issuer), C(names), C(usage), C(key_type), C(serial), C(fingerprint), C(not_before) and C(not_after). C(expires) is when it stops working, which is sooner if its CA ends first. Times are as in RFC 3339."`
	Findings     []finding.Finding     `json:"findings" opaque:"true" doc:"What is wrong, each with C(path), C(severity), C(reason) and C(message). The reasons include C(expiring), C(expired), C(revoked), C(key_mismatch), C(issuer), C(mode), C(missing) and C(unreadable)."`
}

func run(c *ansible.Context, o *options) (*result, error) {
	limits, err := judge.ParseLimits(o.Warning, o.Critical)
	if err != nil {
		return nil, err
	}
	if len(o.Paths) == 0 || slices.Contains(o.Paths, "") {
		return nil, errors.New("paths is empty, or has an empty entry; name each file or folder")
	}
	r, err := inspect.Paths(c, o.Paths, limits, c.Now)
	if err != nil {
		return nil, err
	}
	return &result{Status: string(r.Status), Certificates: r.Certificates, Findings: r.Findings}, nil
}

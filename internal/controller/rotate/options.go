package rotate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/coerce"
	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
)

// defaultOverlap is the longest that a kubelet leaves a pod's token unrefreshed.
const defaultOverlap = 24 * time.Hour

// options are the variables that hold for the whole run.
type options struct {
	force, abandon bool
	// cas and secrets are empty for all.
	cas, secrets []string
	accepted     []string
	pods         podChoice
	pauseAfter   cadir.Phase
	overlap      time.Duration
	olderThan    time.Duration
	// critical is the time left at which a CA fails a renewal.
	critical time.Duration
}

func readOptions(c *config.Cluster) (options, error) {
	v := c.Vars()
	o := options{
		force: v.Bool("pki_force"), abandon: v.Bool("pki_rotation_abandon"),
		cas:      config.Read(v, someOf(c.Layout.CANames()...), "pki_rotate_cas"),
		secrets:  config.Read(v, someOf(string(cadir.ServiceAccount), string(cadir.Encryption)), "pki_rotate_secrets"),
		accepted: config.Read(v, parseWords, "pki_accept_dependents"),
		pauseAfter: config.ReadText(v, func(text string) (cadir.Phase, error) {
			if phase := cadir.Phase(text); phase == cadir.Trust || phase == cadir.Switch {
				return phase, nil
			}
			return "", fmt.Errorf("%q is not a phase to pause after; give trust or switch", text)
		}, "pki_rotation_pause_after"),
		overlap:   defaultOverlap,
		olderThan: v.Duration("pki_rotate_older_than"),
		critical:  cmp.Or(v.Duration("pki_audit_critical"), 7*pki.Day),
	}
	if o.pods = config.Read(v, parsePods, "pki_restart_pods"); o.pods.replace {
		// The pods are then seen to, so nothing in the cluster needs time to renew its token.
		o.overlap = 0
	}
	if raw, _ := v.Raw("pki_token_overlap"); raw != nil {
		if o.overlap = 0; !slices.Contains([]string{"0", "0s", "0m", "0h", "0d"}, strings.TrimSpace(fmt.Sprint(raw))) {
			o.overlap = v.Duration("pki_token_overlap")
		}
	}
	return o, v.Err
}

// parseWords reads a list, or one string with commas. A plain yes is "all".
func parseWords(raw any) (words []string, err error) {
	if entries, ok := raw.([]any); ok {
		for _, entry := range entries {
			more, err := parseWords(entry)
			if err != nil {
				return nil, err
			}
			words = append(words, more...)
		}
		return words, nil
	}
	if raw == nil {
		return nil, nil
	}
	text, err := coerce.String(raw)
	for _, word := range coerce.SplitList(text) {
		if strings.EqualFold(word, "true") || strings.EqualFold(word, "yes") {
			word = "all"
		}
		words = append(words, word)
	}
	return words, err
}

var podName = lazy.Regexp(`^[a-z0-9-]+/[a-z0-9.-]+$`)

// parsePods reads yes or no, or a list of namespace/name.
func parsePods(raw any) (podChoice, error) {
	if yes, err := coerce.Bool(raw); err == nil {
		return podChoice{replace: yes}, nil
	}
	names, err := parseWords(raw)
	for _, name := range names {
		if !podName().MatchString(name) {
			return podChoice{}, fmt.Errorf("%q is neither true nor a pod or workload; write namespace/name, as in kube-system/metrics-server", name)
		}
	}
	return podChoice{replace: len(names) > 0, named: names}, err
}

// someOf returns a reader for a choice among names, whose result is in their order.
func someOf(choices ...string) func(any) ([]string, error) {
	return func(raw any) ([]string, error) {
		words, err := parseWords(raw)
		for _, word := range words {
			if word != "all" && !slices.Contains(choices, word) {
				return nil, fmt.Errorf("%q is none of %s, or all", word, list(choices))
			}
		}
		if err != nil || slices.Contains(words, "all") {
			return nil, err
		}
		if len(words) == 0 {
			return nil, errors.New("it is an empty list; name what is to be replaced, or leave it unset for all")
		}
		return slices.DeleteFunc(slices.Clone(choices), func(c string) bool { return !slices.Contains(words, c) }), nil
	}
}

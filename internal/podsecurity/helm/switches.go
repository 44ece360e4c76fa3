package helm

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

var (
	// Charts agree on the words but not on their order: global.cattle.psp.enabled,
	// rbac.pspEnabled, podSecurityPolicy.create, createPodSecurityPolicy, psp.
	switchName = regexp.MustCompile(`(?i)(^|\.)(create|enable|use)?_?(psps?|pod_?security_?polic(y|ies))[._]?(enabled?|create)?$`)
	condition  = regexp.MustCompile(`\{\{-?\s*if\s[^}]*`)
	valueName  = regexp.MustCompile(`\.Values\.([\w.]+)`)
)

func (r *Release) describe(rev *revision) {
	r.Chart, r.Version = text(rev.Chart.Metadata, "name"), text(rev.Chart.Metadata, "version")
	r.repository = text(rev.Chart.Metadata, "annotations", "catalog.cattle.io/ui-source-repo")
	r.subcharts = rev.Chart.Metadata["dependencies"] != nil || strings.Contains(rev.Manifest, "# Source: "+r.Chart+"/charts/")

	on := map[string]bool{}
	flatten("", rev.Chart.Values, on)
	flatten("", rev.Config, on)
	for name, isOn := range on {
		if isOn && switchName.MatchString(name) {
			r.Switches = append(r.Switches, name)
		}
	}
	if len(r.Switches) == 0 {
		r.Switches = guards(rev.Chart.Templates, on)
	}
	slices.Sort(r.Switches)
	r.Switches = slices.Compact(r.Switches)
}

// flatten records every true or false value under its name for --set.
func flatten(prefix string, values map[string]any, on map[string]bool) {
	escape := strings.NewReplacer(`\`, `\\`, ".", `\.`, ",", `\,`, "=", `\=`, "[", `\[`)
	for key, value := range values {
		name := prefix + escape.Replace(key)
		if inner, ok := value.(map[string]any); ok {
			flatten(name+".", inner, on)
		} else {
			on[name] = value == true || value == "true"
		}
	}
}

// guards finds switches with unusual names: the one value that a policy's template tests
// first. A value that another template uses too, such as rbac.create, would take more
// away than the policy, and is left to the user.
func guards(templates []file, on map[string]bool) []string {
	var names []string
	for _, t := range templates {
		before, _, isPolicy := bytes.Cut(t.Data, []byte(policyKind))
		tested := valueName.FindAllSubmatch(condition.Find(before), -1)
		if !isPolicy || len(tested) != 1 || !on[string(tested[0][1])] {
			continue
		}
		shared := slices.ContainsFunc(templates, func(other file) bool {
			return bytes.Contains(other.Data, tested[0][0]) && !bytes.Contains(bytes.ToLower(other.Data), []byte("podsecuritypolic"))
		})
		if !shared {
			names = append(names, string(tested[0][1]))
		}
	}
	return names
}

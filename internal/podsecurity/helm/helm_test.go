package helm

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/sys/kubeapi"
)

const (
	role   = "---\n# Source: app/templates/role.yaml\n# kind: PodSecurityPolicy\napiVersion: v1\nkind: ConfigMap\ndata:\n  example: |\n    ---\n    apiVersion: policy/v1beta1\n    kind: PodSecurityPolicy\n"
	policy = "---\napiVersion: policy/v1beta1\nkind: PodSecurityPolicy\nmetadata:\n  name: a\n"
)

func TestPoliciesAreFoundHoweverTheyAreWritten(t *testing.T) {
	for name, document := range map[string]string{
		"plain":      policy,
		"kind first": "--- # note\nkind: \"PodSecurityPolicy\"\nmetadata: {name: a}\napiVersion: 'extensions/v1beta1'\n",
		"CRLF":       strings.ReplaceAll(policy, "\n", "\r\n"),
		"JSON":       "---\n" + `{"apiVersion": "policy/v1beta1", "kind": "PodSecurityPolicy", "metadata": {"name": "a"}}` + "\n",
	} {
		if rest, names := withoutPolicies(role + document + role); rest != role+role || !slices.Equal(names, []string{"a"}) {
			t.Errorf("%s: found %q and left\n%s", name, names, rest)
		}
	}
	list := "---\nkind: List\nitems:\n- {apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: a}}\n- {kind: Role}\n"
	if rest, names := withoutPolicies(list); len(names) != 1 || rest != "---\nitems:\n- kind: Role\nkind: List\n" {
		t.Errorf("list: found %q and left\n%s", names, rest)
	}
}

func stored(t *testing.T, content map[string]any) *Release {
	t.Helper()
	r := &record{}
	r.Namespace, r.Labels = "shop", map[string]string{"name": "web"}
	var err error
	if r.Data.Release, err = encode(kubeapi.Secrets, content); err != nil {
		t.Fatal(err)
	}
	return inspect(kubeapi.Secrets, r)
}

func TestCommandTurnsOffWhatIsOn(t *testing.T) {
	const guarded = "{{- if .Values.hardening }}\nkind: PodSecurityPolicy"
	for _, c := range []struct{ values, config, template, other, want string }{
		{values: `{"global": {"cattle": {"psp": {"enabled": false}}}}`, config: `{"global": {"cattle": {"psp": {"enabled": true}}}}`, want: "global.cattle.psp.enabled=false"},
		{values: `{"rbac": {"create": true, "pspEnabled": true, "pspUseAppArmor": true}}`, want: "rbac.pspEnabled=false"},
		{values: `{"a.b": {"podSecurityPolicy": {"create": true}}, "psp": true}`, config: `{"psp": false}`, want: `'a\.b.podSecurityPolicy.create=false'`},
		{values: `{"$(id)'": {"psp": true}}`, want: `'$(id)'"'"'.psp=false'`},
		{values: `{"hardening": true}`, template: guarded, want: "hardening=false"},
		{values: `{"hardening": true}`, template: guarded, other: "{{ if .Values.hardening }}kind: NetworkPolicy"},
		{values: `{}`},
	} {
		if c.config == "" {
			c.config = "null"
		}
		r := stored(t, map[string]any{"manifest": policy, "config": json.RawMessage(c.config), "chart": map[string]any{
			"metadata": map[string]string{"name": "app", "version": "1.2.3"}, "values": json.RawMessage(c.values),
			"templates": []file{{"psp.yaml", []byte(c.template)}, {"other.yaml", []byte(c.other)}},
		}})
		u := &Upgrader{Charts: map[string]string{"app": "charts/app"}}
		if c.want != "" {
			c.want = "helm upgrade web charts/app --namespace shop --version 1.2.3 --reuse-values --set " + c.want
		}
		if got := u.Command(r); got != c.want || (u.Obstacle(r) == nil) != (c.want != "") {
			t.Errorf("%s: got %q (%v), want %q", c.values, got, u.Obstacle(r), c.want)
		}
	}
}

func TestRepairKeepsEverythingElse(t *testing.T) {
	content := map[string]any{
		"manifest": role + policy, "future": json.Number("9007199254740993"),
		"hooks": []any{map[string]any{"kind": policyKind, "manifest": policy}, map[string]any{"kind": "ConfigMap", "manifest": role}},
	}
	if r := stored(t, content); len(r.Policies) != 2 {
		t.Fatalf("found %q", r.Policies)
	}
	strip(content)
	data, _ := encode(kubeapi.ConfigMaps, content)
	var after map[string]any
	if err := decode(kubeapi.ConfigMaps, data, &after); err != nil {
		t.Fatal(err)
	}
	if hooks, _ := after["hooks"].([]any); stored(t, after) != nil || after["manifest"] != role || after["future"] != content["future"] || len(hooks) != 1 {
		t.Errorf("got %v", after)
	}
}

func TestADamagedRecordIsNotTakenForClean(t *testing.T) {
	r := &record{}
	r.Data.Release = "bm90IGEgcmVsZWFzZQ=="
	if release := inspect(kubeapi.ConfigMaps, r); release == nil || release.Obstacle() == nil {
		t.Errorf("got %+v", release)
	}
}

package rancher_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/node/distro/rancher"
)

type files = map[string]string

// read lays the files out under a prefix, which "@" stands for in them.
func read(t *testing.T, program string, role layout.Role, all files) (*rancher.Config, string) {
	prefix := t.TempDir()
	for path, content := range all {
		moduletest.Write(t, filepath.Join(prefix, path), []byte(strings.ReplaceAll(content, "@", prefix)))
	}
	return rancher.Read(layout.For(moduletest.Must(layout.Get(program)).Resolve(layout.Host{Name: "a", Roles: role, Root: prefix + "/var/lib/rancher/" + program + "/server"}))), prefix
}

const (
	config = "/etc/rancher/k3s/config.yaml"
	unit   = "/etc/systemd/system/k3s.service"
	// installed is the form in which install.sh writes arguments.
	installed = "[Service]\nEnvironmentFile=-/etc/default/%N\nExecStart=/usr/local/bin/k3s \\\n    server \\\n\t'--data-dir' \\\n\t'/want' \\\n\n"
)

func TestEveryWayToGiveAnOption(t *testing.T) {
	for name, all := range map[string]files{
		"the file":                 {config: "data-dir: /want\n"},
		"as Windows saves it":      {config: "\ufeff---\r\n# data-dir: /no\r\ndata-dir: \"/want\" # here\r\n"},
		"given twice":              {config: "data-dir: /no\ndata-dir: /want\n"},
		"an alias, a short name":   {config: "x: &d /want\nd: *d\n"},
		"the last drop-in":         {config: "data-dir: /no\n", config + ".d/1.yaml": "data-dir: /no", config + ".d/2.YML": "data-dir: /want", config + ".d/3.yaml.bak": "data-dir: /no", config + ".d/4.yaml": "# nothing"},
		"arguments beat files":     {config: "data-dir: /no\n", unit: installed},
		"a unit of another name":   {"/etc/systemd/system/k3s-edge.service": installed, "/etc/systemd/system/k3s-agent.service": "ExecStart=/bin/k3s agent -d /no"},
		"a unit's drop-in":         {unit: "ExecStart=/bin/k3s server -d /no", unit + ".d/x.conf": "[Service]\nExecStart=\nExecStart=/bin/k3s server --disable-etcd --data-dir=/want"},
		"arguments in a variable":  {unit: "EnvironmentFile=/etc/x\nExecStart=/bin/k3s server $ARGS", "/etc/x": `ARGS="--cluster-init -d /want"`},
		"the installer's env file": {unit + ".env": "#K3S_DATA_DIR=/no\nK3S_DATA_DIR='/want'\n"},
		"files beat the env":       {unit + ".env": "K3S_DATA_DIR=/no\n", config: "data-dir: /want"},
		"another file":             {unit: "Environment=A=b \"K3S_CONFIG_FILE=/opt/c.yaml\"\nExecStart=/bin/k3s server", config: "data-dir: /no", "/opt/c.yaml.d/a.yaml": "data-dir: /want"},
		"OpenRC":                   {"/etc/init.d/k3s": "name=k3s\ncommand_args=\"server \\\n\t'-d' \\\n\t'/want' \\\n\n    >>/var/log/k3s.log 2>&1\"\n"},
	} {
		if c, _ := read(t, "k3s", layout.ControlPlane, all); c.Err != nil || c.Get("data-dir").Value != "/want" {
			t.Errorf("%s: got %+v, %v", name, c.Get("data-dir"), c.Err)
		}
	}
	for text, want := range map[string]bool{"true": true, "yes": true, `"true"`: true, "false": false, "off": false, "": false} {
		if c, _ := read(t, "k3s", layout.ControlPlane, files{config: "disable-etcd: " + text}); c.Is("disable-etcd") != want {
			t.Errorf("disable-etcd: %s is not %v", text, want)
		}
	}
	for _, broken := range []string{"token: [hunter2", "hunter2"} {
		if c, _ := read(t, "k3s", layout.ControlPlane, files{config: broken}); c.Err == nil || !strings.Contains(c.Err.Error(), config) || strings.Contains(c.Err.Error(), "hunter2") {
			t.Errorf("%q gave %v", broken, c.Err)
		}
	}
}

func TestEveryPlaceForAToken(t *testing.T) {
	token := "K10" + strings.Repeat("a", 64) + "::node:p"
	const rke2Unit = "/usr/local/lib/systemd/system/rke2-agent.service"
	for holder, all := range map[string]files{
		"/usr/local/lib/systemd/system/rke2-agent.env":    {"": "HOME=/root\nRKE2_TOKEN=" + token},
		"/usr/lib/systemd/system/rke2-agent.env":          {"": "RKE2_TOKEN=" + token},
		"/etc/sysconfig/rke2-agent":                       {"": "export RKE2_TOKEN=\"" + token + "\"\r\n"},
		"/etc/systemd/system/rke2-agent.service.d/t.conf": {"": "[Service]\nEnvironment=\"RKE2_TOKEN=" + token + "\""},
		rke2Unit:                                 {"": "ExecStart=/bin/sh -c 'rke2 agent -t " + token + "'"},
		"/opt/env":                               {"": "RKE2_TOKEN=" + token, rke2Unit: "EnvironmentFile=-/opt/env"},
		"/etc/rancher/rke2/config.yaml.d/a.yaml": {"": "token: " + token},
		"/root/token":                            {"": token + "\n", "/etc/rancher/rke2/config.yaml": "token-file: @/root/token"},
		"/run/token":                             {"": token, "/etc/default/rke2-agent": "RKE2_TOKEN_FILE=/run/token"},
		"":                                       {"/etc/rancher/rke2/config.yaml": "# token: " + token + "\ntoken: p", "/etc/default/rke2-server": "RKE2_TOKEN=" + token},
	} {
		if content, ok := all[""]; ok {
			delete(all, "")
			all[holder] = content
		}
		c, prefix := read(t, "rke2", layout.Worker, all)
		pinned := slices.DeleteFunc(c.Tokens(), func(s rancher.Setting) bool { return !rancher.Pin().MatchString(s.Value) })
		if (len(pinned) > 0) != (holder != "") || (holder != "" && pinned[0].File != prefix+holder) {
			t.Errorf("%q: got %v", holder, pinned)
		}
	}
}

func TestReleasesThatCanReplaceCAs(t *testing.T) {
	for version, sound := range map[string]bool{
		"v1.21.14+k3s1": false, "v1.27.16+k3s1": false, "v1.28.14+k3s1": false, "v1.29.9+rke2r1": false, "v1.30.5+k3s1": false, "v1.31.1+k3s1": false,
		"v1.28.15+k3s1": true, "v1.29.10+rke2r1": true, "v1.30.6+k3s1": true, "v1.31.2-rc1+k3s1": true, "v1.32.0+k3s1": true, "dev": true,
	} {
		if err := rancher.CheckRelease("k3s version " + version + " (0955fa33)\ngo version go1.22.8\n"); (err == nil) != sound {
			t.Errorf("%s: %v", version, err)
		}
	}
}

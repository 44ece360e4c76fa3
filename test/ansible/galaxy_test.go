package ansible_test

import (
	"debug/elf"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/test/lab"
)

func installGalaxyTarballs(t *testing.T, clone string) {
	l := lab.New(t)
	dist(l, clone, "galaxy")
	tarballs, _ := filepath.Glob(l.Path("dist/galaxy/*"))
	if len(tarballs) != 3 {
		t.Fatalf("dist/galaxy holds %q", tarballs)
	}
	namespace := l.Path("collections/ansible_collections/certwright")
	must(t, os.RemoveAll(namespace))
	l.Exec(l.AnsibleCommand("ansible-galaxy", append([]string{"collection", "install", "--offline"}, tarballs...)...)).OK()
	for _, tarball := range tarballs {
		galaxyTakes(t, l, tarball, filepath.Join(namespace, strings.Split(filepath.Base(tarball), "-")[1]))
	}

	hosts := l.Hosts("etcd", 2, lab.HostOptions{NoPython: true})
	inventory := l.Inventory(lab.Groups{"etcd": hosts}, nil)
	siteWithoutGo(t, l, inventory).Changed(hosts...)
	served(l, l.CADir, hosts...)

	t.Log("the program of pod_security comes from its platform's collection, and answers")
	playbook(l, inventory, "- {hosts: localhost, gather_facts: false, tasks: [certwright.kube.pod_security: {kubeconfig: /none, stat: planned}]}").
		Fails(`did you mean \"state\"`)

	t.Log("a host of another architecture is sent the binary from that platform's collection, which cannot run here")
	arm := hosts[1]
	arm.Install("uname", "echo Linux aarch64")
	// An upload that cannot run would be removed.
	arm.Install("rm", `case $* in *upload.*) ;; *) exec /bin/rm "$@" ;; esac`)
	certwright := func() *lab.Result {
		return l.Run(namespace+"/kube/bin/linux-amd64/certwright", "plan", "-i", inventory)
	}
	for _, run := range []func(){func() { siteWithoutGo(t, l, inventory) }, func() { certwright() }} {
		must(t, os.RemoveAll(arm.Cache))
		run()
		cached := l.Snapshot(arm.Cache).Files()
		if len(cached) == 0 {
			t.Fatal("it was sent nothing")
		}
		binary, err := elf.NewFile(strings.NewReader(l.ReadFile(filepath.Join(arm.Cache, cached[0]))))
		if must(t, err); binary.Machine != elf.EM_AARCH64 {
			t.Errorf("it was sent a binary for %v", binary.Machine)
		}
	}

	t.Log("the collection of another release lends nothing")
	l.WriteFile(namespace+"/kube_linux_arm64/bin/sources", "other")
	must(t, os.RemoveAll(arm.Cache))
	siteWithoutGo(t, l, inventory).Fails("of one version")
	certwright().Fails("this release's collections")
}

// galaxyTakes applies the rules of Galaxy's server and of galaxy-importer (schema.py,
// loaders/collection.py, loaders/content.py, file_parser.py) to a tarball and its installed folder.
func galaxyTakes(t *testing.T, l *lab.Lab, tarball, folder string) {
	t.Helper()
	rule := func(holds bool, what string) {
		t.Helper()
		if !holds {
			t.Errorf("%s: %s", filepath.Base(tarball), what)
		}
	}
	var manifest struct {
		Info struct {
			Namespace, Name, Version, Readme, Repository string
			Authors, Tags, License                       []string
			Dependencies                                 map[string]string
		} `json:"collection_info"`
	}
	var index struct{ Files []struct{ Name string } }
	var runtime struct {
		Requires string `yaml:"requires_ansible"`
	}
	must(t, json.Unmarshal([]byte(l.ReadFile(folder+"/MANIFEST.json")), &manifest))
	must(t, json.Unmarshal([]byte(l.ReadFile(folder+"/FILES.json")), &index))
	must(t, yaml.Unmarshal([]byte(l.ReadFile(folder+"/meta/runtime.yml")), &runtime))
	info, isName := manifest.Info, regexp.MustCompile(`^[a-z](_?[a-z0-9])*$`).MatchString

	rule(len(l.ReadFile(tarball)) <= 20_000_000, "it is over 20 MB")
	rule(filepath.Base(tarball) == info.Namespace+"-"+info.Name+"-"+info.Version+".tar.gz", "its name is not the manifest's")
	rule(regexp.MustCompile(`^\d+\.\d+\.\d+$`).MatchString(info.Version), "its version is not semantic")
	rule(strings.HasPrefix(info.Repository, "https://") && len(info.Authors) > 0, "it needs a repository and an author")
	rule(slices.Equal(info.License, []string{"Apache-2.0"}), "its licence is not the SPDX name")
	rule(len(info.Tags) <= 20 && slices.Contains(info.Tags, "security"), "it needs at most 20 tags, one of them from Galaxy's list")
	rule(regexp.MustCompile(`^([<>=]=?[\d.]+,?)+$`).MatchString(runtime.Requires), "requires_ansible is missing or malformed")
	for _, name := range slices.Concat(info.Tags, []string{info.Namespace, info.Name}) {
		rule(isName(name) && len(name) <= 39, name+" is not a valid name")
	}
	for name, version := range info.Dependencies {
		rule(name != info.Namespace+"."+info.Name && version == "=="+info.Version, "it depends on "+name+" "+version)
	}

	listed := []string{"MANIFEST.json", "FILES.json"}
	for _, file := range index.Files {
		listed = append(listed, file.Name)
	}
	for _, name := range strings.Fields(l.Run("tar", "-tzf", tarball).OK().Stdout) {
		rule(slices.Contains(listed, strings.TrimSuffix(name, "/")), name+" is not in FILES.json")
		rule(!strings.HasSuffix(name, ".md") || len(l.ReadFile(folder+"/"+name)) <= 512<<10, name+" is over 512 KB")
	}
	rule(slices.Contains(listed, info.Readme) && slices.Contains(listed, "CHANGELOG.md"), "it lacks its README or changelog")
	roles, _ := filepath.Glob(folder + "/roles/*")
	for _, role := range roles {
		name := filepath.Base(role)
		rule(isName(name) && slices.Contains(listed, "roles/"+name+"/README.md"), "the role "+name+" has no README, or an invalid name")
	}
	// The importer reads every module's page in one call, and fails if that does.
	modules, _ := filepath.Glob(folder + "/plugins/modules/*.py")
	args := []string{"--json"}
	for _, module := range modules {
		args = append(args, info.Namespace+"."+info.Name+"."+strings.TrimSuffix(filepath.Base(module), ".py"))
	}
	if len(modules) > 0 {
		var pages map[string]any
		must(t, json.Unmarshal([]byte(l.Exec(l.AnsibleCommand("ansible-doc", args...)).OK().Stdout), &pages))
		rule(len(pages) == len(modules), "ansible-doc cannot read every module")
	}
}

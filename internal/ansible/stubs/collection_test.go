package stubs_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ansible/stubs"
)

type options struct {
	Profiles []string `json:"profiles" default:"server,peer" choices:"server,peer,no" doc:"Say: \"which\" # really."`
	Hosts    []struct {
		Dest string `json:"dest" required:"true" path:"true" doc:"Where."`
	} `json:"hosts" doc:"A batch."`
	Embed   *bool           `json:"embed" default:"true" doc:"Embed."`
	Message struct{ A int } `json:"message" opaque:"true" doc:"Internal."`
}

func module[O any](name string, controller bool) []ansible.Module {
	doc := ansible.Doc{Short: "Do it", Description: "One\nline.\n\nTwo.", Examples: "- name: It", Controller: controller}
	return []ansible.Module{ansible.New(name, doc, func(*ansible.Context, *O) (*ansible.Result, error) { return &ansible.Result{}, nil })}
}

func generate(t *testing.T, modules []ansible.Module, file string) string {
	t.Helper()
	files, err := stubs.Files(modules)
	if err != nil {
		t.Fatal(err)
	}
	return files[file]
}

func TestStubDescribesTheOptions(t *testing.T) {
	stub := generate(t, module[options]("demo", false), "plugins/modules/demo.py")
	var got, want struct{ Description, Options any }
	if err := yaml.Unmarshal([]byte(strings.Split(stub, `"""`)[3]), &got); err != nil {
		t.Fatal(err)
	}
	if err := yaml.Unmarshal([]byte(`
description: [One line., Two.]
options:
  profiles: {description: ['Say: "which" # really.'], type: list, elements: str, default: [server, peer], choices: [server, peer, "no"]}
  hosts: {description: [A batch.], type: list, elements: dict, suboptions: {dest: {description: [Where.], type: path, required: true}}}
  embed: {description: [Embed.], type: bool, default: true}
  message: {description: [Internal.], type: dict}
`), &want); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got\n%s", stub)
	}
}

func TestEachPublicModuleIsRouted(t *testing.T) {
	modules := slices.Concat(module[options]("new", false), module[options]("node.private", false), module[options]("big_one", true))
	const want = `
    big_one:
      action_plugin: certwright.kube.controller_module
    new:
      action_plugin: certwright.kube.host_module
action_groups:
  all:
    - big_one
    - new
`
	if got := generate(t, modules, "meta/runtime.yml"); !strings.HasSuffix(got, "modules:"+want) {
		t.Errorf("routing is\n%s", got)
	}
}

func TestAnUndocumentedOptionIsRefused(t *testing.T) {
	type bare struct {
		Force bool `json:"force"`
	}
	if _, err := stubs.Files(module[bare]("demo", false)); err == nil || !strings.Contains(err.Error(), "force") {
		t.Errorf("got %v", err)
	}
}

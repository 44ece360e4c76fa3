package admission

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/core/yamlnode"
	"github.com/certwright/certwright/internal/sys/proc"
)

const volumeName = "certwright-admission"

// staticPodReference follows the flag in the API server's manifest, or adds it with a mount.
func staticPodReference(s Server) (*reference, error) {
	doc, err := load(s.Manifest)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; if the API server is not a static pod, give it --%s and name that file in pod_security_admission_file", err, flagName)
	}
	if err != nil {
		return nil, err
	}
	spec := yamlnode.Child(doc.root, "spec")
	container := named(items(spec, "containers"), "kube-apiserver")
	if container == nil {
		return nil, fmt.Errorf("%s has no container named kube-apiserver; name its admission file in pod_security_admission_file", doc.path)
	}
	r := &reference{onHost: func(path string) (string, error) { return hostPath(doc.path, spec, container, path) }}
	if file := proc.Flag(slices.Concat(values(yamlnode.Child(container, "command")), values(yamlnode.Child(container, "args"))), flagName); file != "" {
		r.file, err = r.onHost(file)
		return r, err
	}

	// A folder is mounted, since a mounted file would not follow an atomic replacement.
	folder := filepath.Join(s.Dir, volumeName)
	r.file = filepath.Join(folder, "admission.yaml")
	list := "command"
	if len(items(container, "args")) > 0 {
		list = "args"
	}
	doc.add(doc.collection(container, list, yaml.SequenceNode), scalar("--"+flagName+"="+r.file))
	if named(items(container, "volumeMounts"), volumeName) == nil {
		mount := doc.add(doc.collection(container, "volumeMounts", yaml.SequenceNode), mapping("name", volumeName, "mountPath", folder))
		mount.Content = append(mount.Content, scalar("readOnly"), &yaml.Node{Kind: yaml.ScalarNode, Value: "true"})
	}
	if named(items(spec, "volumes"), volumeName) == nil {
		volume := doc.add(doc.collection(spec, "volumes", yaml.SequenceNode), mapping("name", volumeName))
		volume.Content = append(volume.Content, scalar("hostPath"), mapping("path", folder, "type", "DirectoryOrCreate"))
	}
	r.edits, err = doc.edits("kube-apiserver mounts and reads " + r.file)
	return r, err
}

// hostPath follows the innermost mount that holds a path in the container.
func hostPath(manifest string, spec, container *yaml.Node, path string) (string, error) {
	found, depth := "", -1
	for _, mount := range items(container, "volumeMounts") {
		at := text(mount, "mountPath")
		source := text(yamlnode.Child(named(items(spec, "volumes"), text(mount, "name")), "hostPath"), "path")
		if inside, err := filepath.Rel(at, path); err == nil && filepath.IsLocal(inside) && source != "" && len(at) > depth {
			found, depth = filepath.Join(source, text(mount, "subPath"), inside), len(at)
		}
	}
	if found == "" {
		return "", fmt.Errorf("%s mounts nothing from the host at %s, where the API server reads its admission configuration", manifest, path)
	}
	return found, nil
}

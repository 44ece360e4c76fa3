// Package kubeadm reads what only a control plane of static pods can tell: its release, and
// which files its API server really uses. It changes nothing.
package kubeadm

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/install"
	"github.com/certwright/certwright/internal/sys/proc"
)

// Discover returns what the host's API server says, or nil if it has none.
func Discover(w *layout.Want) *layout.APIServer {
	if server := findAPIServer(w); server != nil {
		return server.describe(w)
	}
	return nil
}

// An apiServer is that program's container or process.
type apiServer struct {
	image string
	args  []string
	// mounts has the host's folder for each of the container's.
	mounts map[string]string
}

func findAPIServer(w *layout.Want) *apiServer {
	data, _, err := disk.Read(w.Manifest(layout.ServiceAPIServer), pki.MaxFileSize)
	if err != nil {
		if running := proc.Running(layout.ServiceAPIServer, w.FilesOf(layout.ServiceAPIServer)); len(running) > 0 {
			return &apiServer{args: running[0].Args}
		}
		return nil
	}
	var pod struct {
		Spec struct {
			Containers []struct {
				Name, Image   string
				Command, Args []string
				Mounts        []struct {
					Name    string
					Path    string `yaml:"mountPath"`
					SubPath string `yaml:"subPath"`
				} `yaml:"volumeMounts"`
			}
			Volumes []struct {
				Name string
				Host struct{ Path string } `yaml:"hostPath"`
			}
		}
	}
	_ = yaml.Unmarshal(data, &pod) // What the kubelet cannot read does not run.
	for _, c := range pod.Spec.Containers {
		if c.Name != layout.ServiceAPIServer && len(pod.Spec.Containers) > 1 {
			continue
		}
		server := &apiServer{image: c.Image, args: slices.Concat(c.Command, c.Args), mounts: map[string]string{}}
		for _, volume := range pod.Spec.Volumes {
			for _, mount := range c.Mounts {
				if mount.Name == volume.Name && volume.Host.Path != "" {
					server.mounts[path.Clean(mount.Path)] = path.Join(volume.Host.Path, mount.SubPath)
				}
			}
		}
		return server
	}
	return nil
}

// files returns the host's paths for each time that a flag is given.
func (s *apiServer) files(w *layout.Want, flag string) (paths []string) {
	for _, file := range proc.Flags(s.args, flag) {
		if !path.IsAbs(file) {
			continue
		}
		file = path.Clean(file)
		for dir := file; dir != "/"; dir = path.Dir(dir) {
			if on, mounted := s.mounts[dir]; mounted {
				file = on + strings.TrimPrefix(file, dir)
				break
			}
		}
		if !strings.HasPrefix(file, w.Outside("/")) {
			file = w.Outside(file)
		}
		paths = append(paths, file)
	}
	return paths
}

// file is the last of them, which is the one that counts.
func (s *apiServer) file(w *layout.Want, flag string) string {
	if paths := s.files(w, flag); len(paths) > 0 {
		return paths[len(paths)-1]
	}
	return ""
}

func (s *apiServer) describe(w *layout.Want) *layout.APIServer {
	image, _, _ := strings.Cut(s.image, "@")
	api := &layout.APIServer{Version: layout.ParseVersion(image[strings.LastIndexByte(image, ':')+1:]), Moved: map[string]string{}, Unused: map[string]string{}}
	ours := func(file string) bool {
		return w.Has(file) || slices.ContainsFunc(w.Items, func(it layout.Item) bool {
			return install.SameFile(file, it.Path) || install.SameFile(file, it.KeyPath)
		})
	}
	usual := func(secret string) string {
		return w.Items[slices.IndexFunc(w.Items, func(it layout.Item) bool { return it.Secret == secret })].Path
	}

	switch file := s.file(w, "encryption-provider-config"); {
	case file == "" && s.file(w, "tls-cert-file") != "":
		api.Unused[layout.EncryptionConfig] = ""
	case file != "" && !ours(file):
		api.Moved[layout.EncryptionConfig] = file
	}

	// A key in the usual place may still sign for the controller manager, so another beside it is no substitute.
	signer, verifiers := s.file(w, "service-account-signing-key-file"), s.files(w, "service-account-key-file")
	switch key := usual(layout.ServiceAccountKey); {
	case signer == "" || install.SameFile(signer, key):
	case !ours(signer) && !disk.Exists(key) && len(verifiers) == 1 && !install.SameFile(verifiers[0], signer):
		api.Moved[layout.ServiceAccountKey], api.Moved[layout.ServiceAccountPub] = signer, verifiers[0]
	default:
		api.Unused[layout.ServiceAccountKey] = signer
	}

	for _, flags := range [][2]string{
		{"tls-cert-file", "tls-private-key-file"}, {"etcd-certfile", "etcd-keyfile"},
		{"kubelet-client-certificate", "kubelet-client-key"}, {"proxy-client-cert-file", "proxy-client-key-file"},
	} {
		if cert := s.file(w, flags[0]); cert != "" && !ours(cert) {
			api.Pairs = append(api.Pairs, [2]string{cert, cmp.Or(s.file(w, flags[1]), cert)})
		}
	}
	return api
}

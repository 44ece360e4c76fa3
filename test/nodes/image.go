package nodes

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/certwright/certwright/test/lab"
)

const (
	// repository names the images. It is no registry: each node imports them from files.
	repository  = "lab.test"
	etcdVersion = "3.6.5"
)

// An image maps paths in a container to the files of this machine that they are copies of.
type image map[string]string

func (s *supplies) buildImages(dir string) {
	s.writeImage(dir+"/images/etcd.tar", "etcd:"+etcdVersion, image{"/usr/local/bin/etcd": dir + "/bin/etcd"})
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"} {
		files := image{"/usr/local/bin/" + name: s.lab.Tool(name, lab.KubeNewest)}
		s.addProgram(files, "/usr/bin/true", s.system+"/usr/bin/true") // For its loader, which conda-forge's builds need.
		if name == "kube-proxy" {
			s.addIptables(files)
		}
		s.writeImage(dir+"/images/"+name+".tar", name+":"+s.version, files)
	}
}

func (s *supplies) addIptables(files image) {
	for _, name := range []string{"iptables", "iptables-save", "iptables-restore", "ip6tables", "ip6tables-save", "ip6tables-restore"} {
		s.addProgram(files, "/usr/sbin/"+name, s.system+"/usr/sbin/xtables-nft-multi")
	}
	for _, extension := range s.libraries("xtables/*.so") {
		s.addProgram(files, strings.TrimPrefix(extension, s.system), extension)
	}
	files["/etc/protocols"] = s.system + "/etc/protocols"
}

// addProgram adds a program with its loader and libraries, which it takes from the nodes' system.
func (s *supplies) addProgram(files image, name, source string) {
	if files[name] != "" {
		return
	}
	files[name] = source
	program, err := elf.Open(source)
	check(s.t, err)
	defer program.Close()
	if section := program.Section(".interp"); section != nil {
		text, err := section.Data()
		check(s.t, err)
		loader := strings.TrimRight(string(text), "\x00")
		files[loader] = s.libraries(path.Base(loader))[0]
	}
	needed, err := program.ImportedLibraries()
	check(s.t, err)
	for _, library := range needed {
		found := s.libraries(library)[0]
		s.addProgram(files, strings.TrimPrefix(found, s.system), found)
	}
}

func (s *supplies) libraries(pattern string) []string {
	found, _ := filepath.Glob(s.system + "/usr/lib/*-linux-gnu/" + pattern)
	if len(found) == 0 {
		s.t.Fatalf("nodes: %s has no library %s", s.system, pattern)
	}
	return found
}

// writeImage writes an image of one layer, in the format of "docker save".
func (s *supplies) writeImage(out, name string, files image, entrypoint ...string) {
	contents := map[string][]byte{}
	for name, source := range files {
		content, err := os.ReadFile(source)
		check(s.t, err)
		contents[name[1:]] = content
	}
	var layer bytes.Buffer
	s.writeTar(&layer, contents)
	config, err := json.Marshal(map[string]any{
		"os": "linux", "architecture": runtime.GOARCH,
		"config": map[string]any{"Entrypoint": entrypoint, "Env": []string{"PATH=/usr/local/bin:/usr/sbin"}},
		"rootfs": map[string]any{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer.Bytes()))}},
	})
	check(s.t, err)
	file, err := os.Create(out)
	check(s.t, err)
	s.writeTar(file, map[string][]byte{
		"layer.tar": layer.Bytes(), "config.json": config,
		"manifest.json": fmt.Appendf(nil, `[{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": [%q]}]`, repository+"/"+name),
	})
	check(s.t, file.Close())
}

func (s *supplies) writeTar(out io.Writer, contents map[string][]byte) {
	archive := tar.NewWriter(out)
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		check(s.t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(contents[name]))}))
		_, err := archive.Write(contents[name])
		check(s.t, err)
	}
	check(s.t, archive.Close())
}

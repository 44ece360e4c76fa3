package admission

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/sys/disk"
)

// A unit is how systemd starts k3s or RKE2. The installer of k3s puts its arguments there.
type unit struct {
	// path is the file with the command line, and config the configuration file if that is not the usual one.
	path, config string
	flags        [][2]string
}

var (
	execStart  = regexp.MustCompile(`(?m)^\s*ExecStart=((?:.*\\\r?\n)*.*)`)
	word       = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^\s'"\\])+`)
	configFile = regexp.MustCompile(`(?m)^[^#\n]*\b(?:K3S|RKE2)_CONFIG_FILE=["']?([^\s"']+)`)
)

func readUnit(s Server) (u unit) {
	root, usual := strings.CutSuffix(filepath.Clean(s.Dir), "/etc/rancher/"+s.Program)
	if !usual {
		return u
	}
	name := map[string]string{"k3s": "k3s", "rke2": "rke2-server"}[s.Program]
	var files, dropIns []string
	for _, dir := range []string{"/usr/lib/systemd/system/", "/usr/local/lib/systemd/system/", "/etc/systemd/system/"} {
		more, _ := filepath.Glob(root + dir + name + ".service.d/*.conf") // The pattern is well formed.
		files, dropIns = append(files, root+dir+name+".service", root+dir+name+".service.env", root+dir+name+".env"), append(dropIns, more...)
	}
	var words []string
	for _, path := range slices.Concat(files, dropIns, []string{root + "/etc/default/" + name, root + "/etc/sysconfig/" + name}) {
		data, _, _ := disk.Read(path, maxFileSize) // Most of them do not exist.
		for _, match := range execStart.FindAllSubmatch(data, -1) {
			u.path, words = path, word.FindAllString(string(match[1]), -1)
		}
		for _, match := range configFile.FindAllSubmatch(data, -1) {
			u.config = string(match[1])
		}
	}
	unquote := strings.NewReplacer(`'`, "", `"`, "")
	for i := 0; i < len(words); i++ {
		name, value, joined := strings.Cut(unquote.Replace(words[i]), "=")
		name = strings.TrimLeft(name, "-")
		if !slices.Contains([]string{argumentsKey, rke2Option, "profile", "config", "c"}, name) {
			continue
		}
		if !joined && i+1 < len(words) {
			i++
			value = unquote.Replace(words[i])
		}
		if name != "config" && name != "c" {
			u.flags = append(u.flags, [2]string{name, value})
		} else if u.config == "" {
			u.config = value
		}
	}
	return u
}

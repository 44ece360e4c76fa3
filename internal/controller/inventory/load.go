package inventory

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/textfile"
)

// Limits on input. Past one, reading stops with an error.
const (
	maxFileSize = 32 << 20
	maxHosts    = 100_000
	maxDepth    = 64
	// maxValues bounds what aliases or references may expand to, beyond the text's own size.
	maxValues = 1_000_000
)

// Sources says what to read, in the terms of Ansible's command line.
type Sources struct {
	// Paths are files, folders, or lists of hosts with commas. Later ones win.
	Paths []string
	// PlaybookDir, if set, is another place for group_vars and host_vars.
	PlaybookDir string
	// ExtraVars are "name=value ...", a YAML or JSON mapping, or "@file". They always win.
	ExtraVars []string
	// Defaults are variables that anything else overrides.
	Defaults map[string]any
	// VaultPasswords open values and files that ansible-vault encrypted.
	VaultPasswords []string
	// Keep, if set, picks the variables that hosts get. The others can still be referred to.
	Keep func(name string) bool
	// Vital, if set, picks those that must not be overlooked.
	Vital func(name string) bool
	// Implied groups are added in order, before group_vars are read.
	Implied []Implied

	// lenient takes a file that cannot be decrypted for an empty one.
	lenient bool
}

// An Implied group is one that an installer makes at run time, of the hosts of other groups.
type Implied struct {
	Name string   `json:"name"`
	From []string `json:"from"`
}

func (l *loader) imply(implied Implied) {
	for _, source := range implied.From {
		if l.groups[source] == nil {
			continue
		}
		for _, name := range l.groups[source].members() {
			if h, to := l.hosts[name], l.group(implied.Name); !slices.Contains(h.ancestry(), to) {
				to.addHost(h)
			}
		}
	}
}

// A loader holds what has been read so far.
type loader struct {
	*graph
	vault    *vault
	lenient  bool
	warnings []string
	// varsDirs are the folders that may hold group_vars and host_vars.
	varsDirs []string
	// unread is what the current folder has of those, if it is none of them.
	unread []varsDir
}

// Load reads an inventory as Ansible does, and returns it with warnings. Where Ansible
// would skip a source that it cannot parse, Load fails: a missing host is not harmless.
func Load(src Sources) (*Inventory, []string, error) {
	l := &loader{graph: newGraph(), vault: newVault(src.VaultPasswords), lenient: src.lenient}
	for _, path := range src.Paths {
		if err := l.source(path); err != nil {
			return nil, nil, err
		}
	}
	if len(l.hostOrder) == 0 {
		return nil, l.warnings, fmt.Errorf("the inventory %s has no hosts", strings.Join(src.Paths, ", "))
	}
	for _, implied := range src.Implied {
		l.imply(implied)
	}
	if err := l.reconcile(); err != nil {
		return nil, nil, fmt.Errorf("the inventory %s: %w", strings.Join(src.Paths, ", "), err)
	}
	inv, err := l.resolve(src)
	return inv, l.warnings, err
}

func (l *loader) warn(format string, args ...any) {
	const most = 100
	if text := fmt.Sprintf(format, args...); len(l.warnings) < most && !slices.Contains(l.warnings, text) {
		l.warnings = append(l.warnings, text)
	}
}

func (l *loader) source(path string) error {
	info, err := os.Stat(path)
	if err != nil && strings.Contains(path, ",") {
		l.file = ""
		for _, name := range strings.FieldsFunc(path, func(r rune) bool { return r == ',' || r == ' ' }) {
			if err := l.addHosts(name, l.group(ungrouped), nil); err != nil {
				return fmt.Errorf("the list of hosts %q: %w", path, err)
			}
		}
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot read the inventory: %w; give a file or a folder", err)
	}
	if info.IsDir() {
		l.varsDirs = append(l.varsDirs, path)
	} else {
		l.varsDirs = append(l.varsDirs, filepath.Dir(path))
	}
	return walkFiles(path, 0, PassedOver, l.inventoryFile)
}

var notInventory = lazy.Regexp(`^(host_vars|group_vars|vars_plugins)$|\.(pyc|pyo|swp|bak|rpm|md|txt|rst|orig|cfg|retry)$`)

// PassedOver reports whether Ansible would take an entry of a folder for no inventory.
func PassedOver(path string) bool {
	return hiddenOrBackup(path) || notInventory().MatchString(filepath.Base(path))
}

func hiddenOrBackup(path string) bool {
	return strings.HasPrefix(filepath.Base(path), ".") || strings.HasSuffix(path, "~")
}

// walkFiles visits a file, or those below a folder in the order of their names.
func walkFiles(path string, depth int, skip func(entry string) bool, visit func(file string) error) error {
	if !isFolder(path) {
		return visit(path)
	}
	const deepest = 16
	if depth > deepest {
		return fmt.Errorf("%s: folders are nested more than %d deep; is there a link that loops?", path, deepest)
	}
	entries, err := os.ReadDir(path)
	for i := 0; i < len(entries) && err == nil; i++ {
		if entry := filepath.Join(path, entries[i].Name()); !skip(entry) {
			err = walkFiles(entry, depth+1, skip, visit)
		}
	}
	return err
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// exportHint is the way out for every source that only Ansible can read.
const exportHint = "add --via-ansible to have Ansible read it"

// yamlStart tells YAML and JSON from INI by the first line that is not a comment.
var yamlStart = lazy.Regexp(`\A(?:\s*(?:#.*)?\n)*\s*(?:---|%YAML|\{|[^\s=\[;#]+ *:(?:\s|\z))`)

func (l *loader) inventoryFile(path string) error {
	text, err := l.read(path)
	if err != nil {
		return err
	}
	if l.file, err = filepath.Abs(path); err != nil {
		return err
	}
	if err := l.parse(text, filepath.Ext(path)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (l *loader) parse(text, ext string) error {
	switch {
	case strings.HasPrefix(text, "#!") && !isYAML(ext):
		return errors.New("an inventory script is never run; " + exportHint)
	case ext == ".toml":
		return errors.New("TOML inventories are not read; " + exportHint)
	case isYAML(ext) && !iniStart().MatchString(text), yamlStart().MatchString(text):
		return l.parseYAML(text)
	}
	return l.parseINI(text)
}

func isYAML(ext string) bool { return ext == ".yml" || ext == ".yaml" || ext == ".json" }

// read returns a file's text, decrypted if need be.
func (l *loader) read(path string) (string, error) {
	text, err := readText(path)
	if err != nil || !strings.HasPrefix(text, vaultHeader) {
		return text, err
	}
	if text, err = l.vault.open(text); err != nil && !l.lenient {
		return "", fmt.Errorf("%s may set variables that are needed, and %w", path, err)
	}
	return normalize([]byte(text)), nil
}

func readText(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxFileSize {
		return "", fmt.Errorf("%s is larger than %d MB; split it into several files", path, maxFileSize>>20)
	}
	text := normalize(data)
	if strings.ContainsRune(text, 0) {
		return "", fmt.Errorf("%s is not a text file; save it as UTF-8", path)
	}
	return text, nil
}

// normalize undoes what editors and PowerShell's ">" do to a text file.
func normalize(data []byte) string {
	text := strings.TrimSuffix(strings.TrimLeft(textfile.Decode(data), "\ufeff"), "\x1a")
	return strings.NewReplacer("\r\n", "\n", "\r", "\n", "\n\ufeff", "\n").Replace(text)
}

package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/words"
	"github.com/certwright/certwright/internal/sys/install"
)

// MaxEntries is the most that pki_cas, or one host's pki_certificates, may hold.
const MaxEntries = 200

var (
	caKeys    = []string{"name", "common_name", "key_type", "valid_for"}
	entryKeys = []string{
		"name", "ca", "usage", "common_name", "groups", "sans", "privileged", "cert", "key", "ca_file", "kubeconfig",
		"owner", "group", "mode", "key_type", "valid_for", "renew_before", "reload",
	}
	entryName = lazy.Regexp(`^[[:alnum:]][\w.@-]{0,63}$`)
)

// eachEntry hands each mapping of a list to read, as variables. An error starts with where, and names the entry.
func eachEntry(where string, raw any, keys []string, read func(name string, v *Vars) error) error {
	list, isList := raw.([]any)
	if !isList && !empty(raw) {
		return fmt.Errorf("host %s: it is not a list; start each entry with \"- name:\"", where)
	}
	if len(list) > MaxEntries {
		return fmt.Errorf("host %s: it has %d entries, and the limit is %d", where, len(list), MaxEntries)
	}
	seen := map[string]bool{}
	for i, element := range list {
		fields, _ := element.(map[string]any)
		h := &inventory.Host{Name: fmt.Sprintf("%s: entry %d", where, i+1), Vars: fields}
		v := HostVars(h)
		name := v.String("name")
		if entryName().MatchString(name) {
			h.Name = where + ": entry " + name
		}
		err := cmp.Or(unknownKey(fields, keys), checkEntryName(name, seen))
		if seen[name] = true; err == nil {
			if err = read(name, v); v.Err != nil {
				return v.Err
			}
		}
		if err != nil {
			return fmt.Errorf("host %s: %w", h.Name, err)
		}
	}
	return nil
}

func unknownKey(fields map[string]any, keys []string) error {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if slices.Contains(keys, key) {
			continue
		}
		if near := words.Nearest(key, keys); near != "" {
			return fmt.Errorf("%.60q is not a key of an entry; did you mean %s?", key, near)
		}
		return fmt.Errorf("%.60q is not a key of an entry; those are %s", key, strings.Join(keys, ", "))
	}
	return nil
}

func checkEntryName(name string, seen map[string]bool) error {
	switch {
	case name == "":
		return errors.New("it has no name; write it as a mapping that starts with \"name:\"")
	case !entryName().MatchString(name):
		return fmt.Errorf("%.80q cannot name an entry; use up to 64 letters, digits and . _ @ -, and put any other name in common_name", name)
	case seen[name]:
		return errors.New("an earlier entry has that name; give each its own")
	}
	return nil
}

func (c *Cluster) readDeclaredCAs(v *Vars) {
	raw, _ := v.Raw("pki_cas")
	v.Err = cmp.Or(v.Err, eachEntry(v.source+": pki_cas", raw, caKeys, func(name string, e *Vars) (err error) {
		c.Layout, err = c.Layout.Declare(name, ReadText(e, subjectPart, "common_name"), ReadText(e, pki.ParseKeyType, "key_type"), e.Duration("valid_for"))
		return err
	}))
}

// readEntries turns a host's pki_certificates into rows.
func (c *Cluster) readEntries(host string, raw any) (tables []layout.Table, err error) {
	err = eachEntry(host+": pki_certificates", raw, entryKeys, func(name string, v *Vars) error {
		e := layout.Entry{
			Name: name, CA: v.String("ca"), Usage: ReadText(v, layout.ParseUsage, "usage"),
			CommonName: ReadText(v, subjectPart, "common_name"), Groups: Read(v, subjectGroups, "groups"), Names: v.Names("sans"), Privileged: v.Bool("privileged"),
			Cert: ReadText(v, filePath, "cert"), Key: ReadText(v, filePath, "key"), CAFile: ReadText(v, filePath, "ca_file"), Kubeconfig: ReadText(v, filePath, "kubeconfig"),
			Owner: ReadText(v, parseAccount, "owner"), Group: ReadText(v, parseAccount, "group"), Mode: Read(v, install.ParseMode, "mode"),
			KeyType: ReadText(v, pki.ParseKeyType, "key_type"), ValidFor: v.Duration("valid_for"), RenewBefore: v.Duration("renew_before"),
			Reload: v.String("reload"),
		}
		switch {
		case e.CA == "":
			return fmt.Errorf("it names no ca; give one of [%s]", strings.Join(c.Layout.CANames(), ", "))
		case e.Usage == 0:
			return errors.New("it has no usage; give client, server or both")
		case e.ValidFor != 0 && e.RenewBefore >= e.ValidFor:
			return errors.New("renew_before is not less than valid_for, so every run would reissue it; lower renew_before")
		}
		t, err := c.Layout.Rows(e, c.Shared)
		tables = append(tables, t)
		return err
	})
	return tables, err
}

func filePath(text string) (string, error) {
	if strings.HasSuffix(text, "/") {
		return "", fmt.Errorf("%q is a folder; name the file in it", text)
	}
	return absolute(text)
}

func subjectPart(text string) (string, error) {
	if len(text) > 256 || strings.ContainsFunc(text, unicode.IsControl) || strings.Contains(text, "{{") {
		return "", fmt.Errorf("%.80q cannot be in a certificate's subject; give one line of plain text", text)
	}
	return text, nil
}

func subjectGroups(raw any) (groups []string, err error) {
	given, err := ParseGroups(raw)
	for _, group := range given {
		if group = strings.TrimSpace(group); group != "" && !slices.Contains(groups, group) {
			_, fault := subjectPart(group)
			groups, err = append(groups, group), cmp.Or(err, fault)
		}
	}
	return groups, err
}

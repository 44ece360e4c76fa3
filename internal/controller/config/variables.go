package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/core/coerce"
	"github.com/certwright/certwright/internal/core/pki"
)

// PodSecurityOptions are the variables that the role pod_security hands to its module.
var PodSecurityOptions = []string{
	"pod_security_state", "pod_security_kubeconfig", "pod_security_context", "pod_security_exempt_namespaces", "pod_security_accept_blockers",
	"pod_security_default_level", "pod_security_api_servers", "pod_security_helm_upgrade", "pod_security_helm_charts", "pod_security_backup_dir",
	"pod_security_cluster_id",
}

// Wants says what an operation may read of an inventory. More are the caller's own variables.
func Wants(more ...string) inventory.Wants {
	return inventory.Wants{Groups: kubesprayGroups, Pattern: variablePattern(), Variables: slices.Concat(otherVariables(), more)}
}

// otherVariables lists those without certwright's prefix that an operation may read.
func otherVariables() []string {
	return slices.Concat([]string{"ansible_host", "ansible_ssh_host", "ansible_connection", "awx_job_id", "tower_job_id", "awx_user_name", "tower_user_name"}, kubesprayVariables, k3sAnsibleVariables,
		PodSecurityOptions, []string{"pod_security_admission_file", "pod_security_timeout"})
}

// Vars reads typed variables, of one host or of the whole cluster. It keeps the first
// error, so that a caller reads all that it needs and then checks Err once.
type Vars struct {
	// hosts are asked in turn, and must agree.
	hosts []*inventory.Host
	// fallback is asked if none of them has the variable.
	fallback *inventory.Host
	// source is the host that gave the last value.
	source string
	Err    error
}

// HostVars returns a reader for one host's variables.
func HostVars(h *inventory.Host) *Vars { return &Vars{hosts: []*inventory.Host{h}} }

// sharedVars returns a reader for the variables on which the named hosts must agree.
func sharedVars(inv *inventory.Inventory, names []string) *Vars {
	v := &Vars{}
	for _, name := range names {
		v.hosts = append(v.hosts, inv.Hosts[name])
	}
	return v
}

func empty(v any) bool {
	s, isString := v.(string)
	return v == nil || (isString && strings.TrimSpace(s) == "")
}

// Raw returns the first of the named variables that is set, and its name.
func (v *Vars) Raw(names ...string) (value any, name string) {
	for _, name = range names {
		var unresolved error
		for _, h := range v.hosts {
			got, err := h.Lookup(name)
			// No other host's value may stand in for one that could differ.
			if h.Unknown[name] {
				v.Err = cmp.Or(v.Err, err)
			}
			unresolved = cmp.Or(unresolved, err)
			if empty(got) {
				continue
			}
			if value == nil {
				value, v.source = got, h.Name
			} else if !same(value, got) && v.Err == nil {
				v.Err = fmt.Errorf("%s differs between the hosts %s and %s, but holds for the whole cluster; set it once, for the group all", name, v.source, h.Name)
			}
		}
		if value == nil && v.fallback != nil {
			got, err := v.fallback.Lookup(name)
			unresolved = cmp.Or(unresolved, err)
			if !empty(got) {
				value, v.source = got, v.fallback.Name
			}
		}
		if value != nil {
			return value, name
		}
		if unresolved != nil && v.Err == nil {
			v.Err = unresolved
		}
	}
	return nil, names[0]
}

// same compares two values as the readers below would see them.
func same(a, b any) bool {
	if reflect.DeepEqual(a, b) {
		return true
	}
	x, errX := coerce.String(a)
	y, errY := coerce.String(b)
	return errX == nil && errY == nil && x == y
}

// Fail records that the variable just read is wrong.
func (v *Vars) Fail(name string, err error) {
	if v.Err == nil && err != nil {
		v.Err = fmt.Errorf("host %s: %s: %w", v.source, name, err)
	}
}

// Read returns the first of the named variables that is set, parsed, or the zero value.
func Read[T any](v *Vars, parse func(any) (T, error), names ...string) (value T) {
	raw, name := v.Raw(names...)
	if raw == nil {
		return value
	}
	value, err := parse(raw)
	v.Fail(name, err)
	return value
}

// ReadText is Read for a parser of text, which gets it without surrounding space.
func ReadText[T any](v *Vars, parse func(string) (T, error), names ...string) T {
	return Read(v, func(raw any) (value T, err error) {
		if _, isBool := raw.(bool); isBool {
			return value, fmt.Errorf("%v is a yes-or-no value, not text; put it in quotes if it is meant as text", raw)
		}
		text, err := coerce.String(raw)
		if err != nil {
			return value, err
		}
		return parse(strings.TrimSpace(text))
	}, names...)
}

// String returns a variable's text without surrounding space.
func (v *Vars) String(names ...string) string {
	return ReadText(v, func(s string) (string, error) { return s, nil }, names...)
}

// Secret returns a variable's text as it is. An error never shows it.
func (v *Vars) Secret(names ...string) string {
	return Read(v, func(raw any) (string, error) {
		switch value := raw.(type) {
		case string:
			return value, nil
		case json.Number:
			return value.String(), nil
		}
		return "", errors.New("it is not text; put it in quotes")
	}, names...)
}

// Bool returns a yes-or-no variable, false if it is unset.
func (v *Vars) Bool(names ...string) bool { return Read(v, coerce.Bool, names...) }

// BoolOr is Bool with another default.
func (v *Vars) BoolOr(fallback bool, name string) bool { return *cmp.Or(v.Choice(name), &fallback) }

// Duration returns a variable such as "90d", zero if it is unset.
func (v *Vars) Duration(names ...string) time.Duration { return Read(v, pki.ParseDuration, names...) }

// Timeout is Duration with a limit, which catches the bare number that would be days.
func (v *Vars) Timeout(name string, limit time.Duration) time.Duration {
	d := v.Duration(name)
	if d > limit {
		v.Fail(name, fmt.Errorf("%s is longer than %s, and a bare number is days; give it a unit, as in 10s", pki.FormatDuration(d), pki.FormatDuration(limit)))
	}
	return d
}

// Names returns a list of host names and addresses, canonical and sorted.
func (v *Vars) Names(names ...string) []string { return Read(v, pki.ParseNames, names...) }

// Choice returns a yes-or-no variable, or nil if it is unset.
func (v *Vars) Choice(name string) *bool {
	if raw, _ := v.Raw(name); raw == nil {
		return nil
	}
	return new(v.Bool(name))
}

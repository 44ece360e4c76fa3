package ansible

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/certwright/certwright/internal/core/coerce"
	"github.com/certwright/certwright/internal/core/shown"
	"github.com/certwright/certwright/internal/core/words"
	"github.com/certwright/certwright/internal/sys/disk"
)

// A decoder fills an options struct, and remembers the secrets that it met.
type decoder struct{ secrets []string }

// hide is the second line of defence, for a library that quotes its input in an error.
// Masking a very short secret would garble every message and so give the secret away.
func (d *decoder) hide(msg string) string {
	for _, s := range d.secrets {
		if len(s) >= 4 {
			quoted := strconv.Quote(s)
			msg = strings.NewReplacer(s, "********", quoted[1:len(quoted)-1], "********").Replace(msg)
		}
	}
	return msg
}

func (d *decoder) arguments(c *Context, args []byte, options reflect.Value) error {
	object, err := parseArgs(args)
	if err != nil {
		return err
	}
	for name, mode := range map[string]*bool{"_ansible_check_mode": &c.Check, "_ansible_diff": &c.Diff} {
		if raw := object[name]; !isNull(raw) {
			if err := d.value(name, Field{}, raw, reflect.ValueOf(mode).Elem()); err != nil {
				return err
			}
		}
	}
	c.Unregistered = string(object["_ansible_certwright_registered"]) == "false"
	told := object[originArgument]
	maps.DeleteFunc(object, func(name string, _ json.RawMessage) bool { return strings.HasPrefix(name, "_ansible_") })
	// module_defaults gives the passphrase to every module of the action group.
	if !slices.ContainsFunc(fieldsOf(options.Type()), func(f Field) bool { return f.Name == "passphrase" }) {
		delete(object, "passphrase")
	}
	if err := d.fields("", object, options); err != nil {
		return err
	}
	c.Origin, err = origin(told, options.Addr().Interface(), d.secrets)
	return err
}

func (d *decoder) fields(prefix string, object map[string]json.RawMessage, into reflect.Value) error {
	fields := fieldsOf(into.Type())
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if !slices.ContainsFunc(fields, func(f Field) bool { return f.Name == name }) {
			return unknownOption(prefix, name, fields)
		}
	}
	for _, f := range fields {
		raw := object[f.Name]
		// An empty string is how a template says "unset" where only choices are valid.
		if isNull(raw) || string(raw) == `""` && (f.Required || f.Choices != nil) {
			if f.Required {
				return fmt.Errorf("option %s%s is required", prefix, f.Name)
			}
			if f.Default == "" {
				continue
			}
			raw = quote(f.Default)
		}
		if err := d.value(prefix+f.Name, f, raw, into.FieldByIndex(f.index)); err != nil {
			return err
		}
	}
	return nil
}

func unknownOption(prefix, name string, fields []Field) error {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	if near := words.Nearest(name, names); near != "" {
		return fmt.Errorf("unknown option %q; did you mean %q?", prefix+name, near)
	}
	return fmt.Errorf("unknown option %.80q; the options are %s", prefix+name, strings.Join(names, ", "))
}

func (d *decoder) value(name string, f Field, raw json.RawMessage, into reflect.Value) error {
	if f.Opaque {
		return opaque(name, raw, into)
	}
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return d.value(name, f, raw, into.Elem())
	case reflect.Slice:
		return d.list(name, f, raw, into)
	case reflect.Struct, reflect.Map:
		return d.mapping(name, f, raw, into)
	default:
		if err := d.scalar(f, raw, into); err != nil {
			if f.Secret || raw[0] == '{' || raw[0] == '[' || shown.Hide(string(raw)) != string(raw) {
				return fmt.Errorf("option %s %w", name, err)
			}
			return fmt.Errorf("option %s %w: %.80s", name, err, string(raw))
		}
		return nil
	}
}

func opaque(name string, raw json.RawMessage, into reflect.Value) error {
	err := json.Unmarshal(raw, into.Addr().Interface())
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("option %s has the wrong type", strings.TrimSuffix(name+"."+wrong.Field, "."))
	}
	if err != nil {
		return fmt.Errorf("option %s: %w", name, err)
	}
	return nil
}

func (d *decoder) list(name string, f Field, raw json.RawMessage, into reflect.Value) error {
	var items []json.RawMessage
	var text string
	switch {
	case json.Unmarshal(raw, &items) == nil:
	case json.Unmarshal(raw, &text) == nil:
		for _, item := range coerce.SplitList(text) {
			items = append(items, quote(item))
		}
	case raw[0] == '{':
		return fmt.Errorf("option %s must be a list, not a mapping", name)
	default:
		items = append(items, raw)
	}
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	for i, item := range items {
		if err := d.value(fmt.Sprintf("%s[%d]", name, i), f, item, into.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) mapping(name string, f Field, raw json.RawMessage, into reflect.Value) error {
	var text string
	if json.Unmarshal(raw, &text) == nil {
		raw = json.RawMessage(text)
	}
	var object map[string]json.RawMessage
	if json.Unmarshal(raw, &object) != nil {
		return fmt.Errorf("option %s must be a mapping", name)
	}
	if into.Kind() == reflect.Struct {
		return d.fields(name+".", object, into)
	}
	into.Set(reflect.MakeMap(into.Type()))
	for key, item := range object {
		v := reflect.New(into.Type().Elem()).Elem()
		if err := d.value(name+"."+key, f, item, v); err != nil {
			return err
		}
		into.SetMapIndex(reflect.ValueOf(key).Convert(into.Type().Key()), v)
	}
	return nil
}

func (d *decoder) scalar(f Field, raw json.RawMessage, into reflect.Value) error {
	var v any
	dec := json.NewDecoder(bytes.NewReader(raw))
	dec.UseNumber()
	if err := dec.Decode(&v); err != nil {
		return err
	}
	if s, err := coerce.String(v); err == nil && f.Secret {
		d.secrets = append(d.secrets, s)
	}
	switch into.Kind() {
	case reflect.Interface:
		into.Set(reflect.ValueOf(&v).Elem())
		return nil
	case reflect.Bool:
		b, err := coerce.Bool(v)
		into.SetBool(b)
		return err
	case reflect.Int, reflect.Int64:
		n, err := coerce.Int(v)
		into.SetInt(int64(n))
		return err
	default:
		s, err := f.text(v)
		into.SetString(s)
		return err
	}
}

func (f Field) text(v any) (string, error) {
	s, err := coerce.String(v)
	switch {
	case err != nil:
		return "", err
	case f.Choices != nil && !slices.Contains(f.Choices, s):
		return "", fmt.Errorf("must be one of %s, not this", strings.Join(f.Choices, ", "))
	case f.Path && shown.Marked(s):
		return "", errors.New("must be the path of a file, not its content")
	case f.Path:
		return disk.ExpandHome(s)
	}
	return s, nil
}

func isNull(raw json.RawMessage) bool { return raw == nil || string(raw) == "null" }

func quote(s string) json.RawMessage {
	raw, _ := encode(s) // A string always encodes.
	return raw
}

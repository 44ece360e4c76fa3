package ansible

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"strings"
	"sync"
)

// A Field is an option or a return value, as its struct tags describe it.
type Field struct {
	Name, Doc, Default             string
	Choices                        []string
	Required, Secret, Path, Opaque bool

	goType reflect.Type
	index  []int
}

// A batch decodes the same struct thousands of times.
var fieldCache sync.Map

func fieldsOf(t reflect.Type) []Field {
	cached, _ := fieldCache.Load(t)
	if fields, ok := cached.([]Field); ok {
		return fields
	}
	var fields []Field
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.Anonymous && name == "" && f.Type.Kind() == reflect.Struct {
			for _, inner := range fieldsOf(f.Type) {
				inner.index = append([]int{f.Index[0]}, inner.index...)
				fields = append(fields, inner)
			}
			continue
		}
		if !f.IsExported() || name == "-" || f.Tag.Get("doc") == "-" {
			continue
		}
		is := func(tag string) bool { return f.Tag.Get(tag) == "true" }
		field := Field{
			Name: cmp.Or(name, f.Name), Doc: f.Tag.Get("doc"), Default: f.Tag.Get("default"),
			Required: is("required"), Secret: is("secret"), Path: is("path"), Opaque: is("opaque"),
			goType: f.Type, index: f.Index,
		}
		if choices := f.Tag.Get("choices"); choices != "" {
			field.Choices = strings.Split(choices, ",")
		}
		fields = append(fields, field)
	}
	fieldCache.Store(t, fields)
	return fields
}

// Type returns Ansible's name for the field's type and, for a list, for that of its elements.
func (f Field) Type() (name, elements string) {
	name = f.typeName(f.goType)
	if name == "list" {
		elements = f.typeName(pointee(f.goType).Elem())
	}
	return name, elements
}

// Fields returns the suboptions of a struct, or of the structs in a list or map.
func (f Field) Fields() []Field {
	t := pointee(f.goType)
	if t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = pointee(t.Elem())
	}
	if f.Opaque || t.Kind() != reflect.Struct || f.typeName(t) != "dict" {
		return nil
	}
	return fieldsOf(t)
}

func (f Field) typeName(t reflect.Type) string {
	t = pointee(t)
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[json.RawMessage]():
		return "raw"
	case kind == reflect.String && f.Path:
		return "path"
	case kind == reflect.String, t == reflect.TypeFor[[]byte](), t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return "str"
	case kind == reflect.Bool:
		return "bool"
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return "int"
	case kind == reflect.Float64:
		return "float"
	case kind == reflect.Slice:
		return "list"
	case kind == reflect.Struct, kind == reflect.Map:
		return "dict"
	}
	return "raw"
}

func pointee(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

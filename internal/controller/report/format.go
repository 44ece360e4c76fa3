package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// A document can be written in every format. Its JSON is that of its fields.
type document interface {
	table(Style) string
	measure(*metrics)
	writePage(io.Writer) error
}

// Formats lists the names that Write takes.
func Formats() []string { return []string{"table", "json", "prometheus", "html"} }

// WriteJSON writes a document as the format json does.
func WriteJSON(w io.Writer, d any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(d)
}

func write(w io.Writer, d document, format string, style Style) error {
	switch format {
	case "table":
		_, err := io.WriteString(w, d.table(style))
		return err
	case "json":
		return WriteJSON(w, d)
	case "prometheus":
		return writeMetrics(w, d)
	case "html":
		return d.writePage(w)
	}
	return fmt.Errorf("%q is not a format; choose one of %s", format, strings.Join(Formats(), ", "))
}

// Package report writes what an audit saw (finding.Report) and what an operation did (Run) as a
// terminal table, JSON, Prometheus text or one HTML page.
//
// It judges nothing and holds no secret. All its strings may come from a hostile
// certificate, so each format keeps them as text.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/certwright/certwright/internal/core/finding"
)

// A document can be written in every format. Its JSON is that of its fields.
type document interface {
	table(Style) string
	measure(*metrics)
	writePage(io.Writer) error
}

// audit is the document of an audit or an inspection.
type audit struct{ *finding.Report }

// Write writes a finished report in one of Formats.
func Write(w io.Writer, r *finding.Report, format string, style Style) error {
	return write(w, audit{r}, format, style)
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

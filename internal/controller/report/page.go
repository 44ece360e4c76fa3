package report

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"io"
	"strings"

	"github.com/certwright/certwright/internal/core/shown"
)

var (
	//go:embed page/*.html
	pages embed.FS
	//go:embed page/page.css
	pageCSS string
	//go:embed page/page.js
	pageJS string
)

func fill(w io.Writer, page string, data any) error {
	return template.Must(template.ParseFS(pages, "page/"+page)).Execute(w, data)
}

//nolint:gosec // The style and the script are the program's own.
func (r audit) writePage(w io.Writer) error {
	return fill(w, "page.html", map[string]any{
		"Title":  shown.Line(cmp.Or(r.Cluster, "Certificate") + " audit: " + string(r.Status)),
		"Policy": "default-src 'none'; img-src data:; style-src " + allow(pageCSS) + "; script-src " + allow(pageJS),
		"Style":  template.CSS(pageCSS), "Script": template.JS(pageJS), "Data": r.Report, "Plain": r.table(Style{}),
	})
}

// allow names one inline element in a content security policy.
func allow(source string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(source, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

package report

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"html"
	"io"
	"strings"
)

var (
	//go:embed page/page.html
	pageHTML string
	//go:embed page/page.css
	pageCSS string
	//go:embed page/page.js
	pageJS string
)

// writePage fills the slots by hand. html/template would keep the linker from
// dropping unused methods, in a binary that is copied to every host.
func (r *Report) writePage(w io.Writer) error {
	// Marshal escapes <, > and &, so no string can end the script element.
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	var plain strings.Builder
	if err := r.writeTable(&plain, Style{}); err != nil {
		return err
	}
	// A Replacer makes one pass, so a slot's name inside a value stays as it is.
	_, err = strings.NewReplacer(
		"{{title}}", html.EscapeString(Printable(cmp.Or(r.Cluster, "Certificate")+" audit: "+string(r.Status))),
		"{{policy}}", "default-src 'none'; img-src data:; style-src "+allow(pageCSS)+"; script-src "+allow(pageJS),
		"{{style}}", pageCSS, "{{script}}", pageJS, "{{data}}", string(data), "{{plain}}", html.EscapeString(plain.String()),
	).WriteString(w, pageHTML)
	return err
}

// allow names one inline element in a content security policy.
func allow(source string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(source, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

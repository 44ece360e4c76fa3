package site

import "github.com/certwright/certwright/internal/core/shown"

// Clean makes the result's messages fit to show. Part of their text comes from hosts and from the inventory.
func (r *Result) Clean() {
	r.Warnings, r.Report = shown.Texts(r.Warnings), shown.Texts(r.Report)
	for _, h := range r.Hosts {
		h.Msg, h.Warnings = shown.Text(h.Msg), shown.Texts(h.Warnings)
	}
}

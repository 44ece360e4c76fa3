// Package plugins gives the binary the collection's Python helpers, so that
// --via-ansible needs only ansible-core, and no installed collection.
package plugins

import "embed"

// Utils holds the folder plugin_utils.
//
//go:embed plugin_utils/*.py
var Utils embed.FS

package service

import (
	"bytes"
	"slices"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/node/distro/rancher"
	"github.com/certwright/certwright/internal/sys/install"
	"github.com/certwright/certwright/internal/sys/listener"
)

// tokenFiles are the layout's files that hold a hash of the server CA.
func (m *machine) tokenFiles() (paths []string) {
	for it := range m.Want.All() {
		if it.Kind == layout.Shared && m.Want.Layout.Secret(it.Secret).Pins != "" {
			paths = append(paths, it.Path)
		}
	}
	return paths
}

// newPin returns the start that tokens must have while the server CA is being replaced, and otherwise "".
func (m *machine) newPin() string {
	if ca := m.View.CAs["server-ca"]; ca != nil && slices.Contains(m.Expect.CAs, "server-ca") {
		return secret.Pin(ca.TrustFile()) + "::"
	}
	return ""
}

// repinTokens gives the token files the hash of the CA that the node is about to meet.
func (m *machine) repinTokens() error {
	pin := m.newPin()
	if pin == "" {
		return nil
	}
	for _, path := range m.tokenFiles() {
		old := listener.Read(path)
		if token := rancher.Pin().ReplaceAllLiteral(old, []byte(pin)); !bytes.Equal(token, old) {
			if err := m.rewriteFile(path, token); err != nil {
				return err
			}
		}
	}
	return nil
}

// tokenObstacles finds secure tokens in files that are not ours to edit.
func (m *machine) tokenObstacles() (obstacles []string) {
	pin := m.newPin()
	if pin == "" {
		return nil
	}
	config := rancher.Read(m.Want)
	for _, token := range config.Tokens() {
		ours := slices.ContainsFunc(m.tokenFiles(), func(path string) bool { return install.SameFile(path, token.File) })
		if has := rancher.Pin().FindString(token.Value); has != "" && !ours && (has != pin || !m.Expect.Renewed) {
			obstacles = append(obstacles, token.File+" holds a K10 token, which names the old CA and would keep the node out; leave only the password, the part after the last colon")
		}
	}
	if config.Err != nil {
		obstacles = append(obstacles, config.Err.Error())
	}
	return slices.Compact(obstacles)
}

//go:build linux

package main

import "testing"

func TestGuardAcceptsOnlyAnOrdinaryUser(t *testing.T) {
	for ids, want := range map[string]bool{
		"0 1000 1\n1 100000 65536\n": true,
		"0 0 4294967295\n":           false,
		"0 0 1\n":                    false,
		"0 1000 1\n1 0 1\n":          false,
		"1000 1000 1\n":              false,
		"":                           false,
	} {
		if got := unprivileged(ids); got != want {
			t.Errorf("unprivileged(%q) = %v", ids, got)
		}
	}
}

package main

import (
	"testing"

	"github.com/certwright/certwright/test/lab"
)

// Each demo checks its own steps, and fails if one does not show what it says.
func TestDemos(t *testing.T) {
	for target, last := range map[string]string{"demo": "A second run changes nothing", "demo-kubernetes": "get namespaces"} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			l.Run("make", "-C", l.Checkout(), target).OK(last, "It works.")
		})
	}
}
